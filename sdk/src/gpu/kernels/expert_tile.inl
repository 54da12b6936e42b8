// A cube's work among the rows that expert_sort has sorted.

// Up to TILE_ROWS rows of one expert, which may be none, and a tile of the jobs.
TN_STRUCT(ExpertTile) {
  int expert;  // a.experts for rows whose results are zeros
  int start;   // in the sorted list
  int rows;
  int job_tile;
};

TN_INLINE ExpertTile tile_of(TN_PARAMETERS tn_index cube) {
  const tn_words4 entry =
      tn_load_words4(a.table + TN_CAST(tn_long, tn_quotient(cube, a.job_tiles)) * 16);
  const ExpertTile tile = {TN_CAST(int, entry.x), TN_CAST(int, entry.y), TN_CAST(int, entry.z),
                           TN_CAST(int, tn_modulo(cube, a.job_tiles))};
  return tile;
}

// The row at a place of the tile that is below its `rows`.
TN_INLINE int row_at(TN_PARAMETERS ExpertTile tile, int place) {
  return TN_CAST(int, tn_load_bits32(a.sorted + TN_CAST(tn_long, tile.start + place) * 4));
}
