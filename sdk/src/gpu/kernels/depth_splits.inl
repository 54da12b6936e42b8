// What a kernel of DepthSplits calls. Cube number c has split c % SPLITS of tile c / SPLITS.

// The first step of a split, among so many. Split number SPLITS gives their end.
TN_INLINE tn_index first_step(TN_PARAMETERS int split, tn_index steps) {
  return tn_min(split * ((steps + SPLITS - 1) / SPLITS), steps);
}

// Where a split leaves the two sums of a job. Places count the jobs of all tiles of a row.
#define part_at(batch, split, row, place)                                                      \
  (a.parts +                                                                                   \
   (((TN_CAST(tn_long, batch) * SPLITS + (split)) * a.rows + (row)) * a.tiles * TN_TILE_JOBS + \
    (place)) *                                                                                 \
       8)

#if SUMS_INTEGERS
#define encode_sum tn_encode_i32
#define decode_sum tn_decode_i32
#else
#define encode_sum tn_encode_f32
#define decode_sum tn_decode_f32
#endif

// finish_job for job number `job` of a tile, or with several splits this one's part of that.
TN_INLINE void finish_split(TN_PARAMETERS int split, tn_index batch, tn_index row, tn_index tile,
                            int job, tn_term first, tn_term second) {
#if SPLITS_DEPTH
  tn_words2 both;
  both.x = encode_sum(first);
  both.y = encode_sum(second);
  tn_store_words2(part_at(batch, split, row, tile * TN_TILE_JOBS + job), both);
#else
  finish_job(TN_ARGUMENTS projection_of(TN_ARGUMENTS tile), batch, row,
             first_job(TN_ARGUMENTS tile) + job, first, second);
#endif
}
