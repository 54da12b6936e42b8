// SCAN. LANES units share a row, which is one or the whole cube. Each first combines its own piece,
// and then goes through it again from the total of the pieces before.
#include "terms"

TN_STRUCT(Shared) {
  tn_term totals[UNITS];
  int restarts[UNITS];  // whether a segment starts in the piece
};
#include "shared_memory"

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  const tn_index row = cube * (UNITS / LANES) + unit / LANES;
  const tn_index piece = (a.length + LANES - 1) / LANES;
  const tn_index first = tn_min(unit % LANES * piece, a.length);
  const tn_index end = row < a.rows ? tn_min(first + piece, a.length) : first;
  tn_term total = TN_CAST(tn_term, 0);
#if LANES > 1
  int restarts = 0;
  for (tn_index column = first; column < end; ++column) {
    const tn_term value = load_x(TN_ARGUMENTS row, column);
    const bool starts = starts_segment(TN_ARGUMENTS column);
    total = starts || column == first ? value : merged_terms(total, value);
    restarts |= starts ? 1 : 0;
  }
  tn_shared.totals[unit] = total;
  tn_shared.restarts[unit] = restarts;
  tn_meet();
  for (int earlier = 0; earlier < unit; ++earlier) {
    const tn_term value = tn_shared.totals[earlier];
    total = tn_shared.restarts[earlier] != 0 ? value : merged_terms(total, value);
  }
#endif
  for (tn_index column = first; column < end; ++column) {
    const tn_term value = load_x(TN_ARGUMENTS row, column);
    total = starts_segment(TN_ARGUMENTS column) ? value : merged_terms(total, value);
    store_y(TN_ARGUMENTS row, column, total);
  }
}

#include "each_unit"
