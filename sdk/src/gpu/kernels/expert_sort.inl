// Sorts the rows of INDEXED_MATMUL by expert, with no atomics and in one dispatch. A cube for each
// expert, and one for the indices out of range, looks through all the rows.
//
// It also writes its expert's entries in the table of tiles. Expert e, with s rows before its own,
// has the entries from s / TILE_ROWS + e. So no cube needs another's count, and at most one entry
// of an expert stays empty.

TN_STRUCT(Shared) {
  int earlier[UNITS];
  int own[UNITS];
};
#include "shared_memory"

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  const int expert = TN_CAST(int, cube);
  int earlier = 0;
  int own = 0;
  TN_UNROLL_LOADS(8) for (int row = unit; row < a.rows; row += UNITS) {
    const int chosen = expert_of(TN_ARGUMENTS row);
    earlier += chosen < expert ? 1 : 0;
    own += chosen == expert ? 1 : 0;
  }
  tn_shared.earlier[unit] = earlier;
  tn_shared.own[unit] = own;
  tn_meet();

  int start = 0;
  int count = 0;
  int place = 0;
  for (int other = 0; other < UNITS; ++other) {
    place = other == unit ? count : place;
    start += tn_shared.earlier[other];
    count += tn_shared.own[other];
  }
  TN_UNROLL_LOADS(8) for (int row = unit; row < (own > 0 ? a.rows : 0); row += UNITS) {
    if (expert_of(TN_ARGUMENTS row) == expert) {
      tn_store_bits32(a.sorted + TN_CAST(tn_long, start + place) * 4, TN_CAST(tn_uint, row));
      ++place;
    }
  }

  const int first_entry = start / TILE_ROWS + expert;
  const int entries = (start + count) / TILE_ROWS + expert + 1 - first_entry;
  for (int tile = unit; tile < entries; tile += UNITS) {
    tn_words4 entry;
    entry.x = TN_CAST(tn_uint, expert);
    entry.y = TN_CAST(tn_uint, start + tile * TILE_ROWS);
    entry.z = TN_CAST(tn_uint, tn_clamp_to(count - tile * TILE_ROWS, TILE_ROWS));
    entry.w = 0u;
    tn_store_words4(a.table + TN_CAST(tn_long, first_entry + tile) * 16, entry);
  }
}

#include "each_unit"
