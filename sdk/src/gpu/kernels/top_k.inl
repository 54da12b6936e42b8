// TOP_K. A lane group shares a row. Each round finds the greatest value that ranks below the winner
// of the round before.
#include "lane_groups"

// A different number for each column, and a greater one for the column that comes first.
TN_INLINE tn_long rank_of(float value, int column) {
  const int magnitude = TN_CAST(int, tn_to_bits(value) & 0x7fffffffu);
  const bool negative = (tn_to_bits(value) >> 31u) != 0u;
  const int order = magnitude > 0x7f800000 ? 0x7f800001 : negative ? -magnitude : magnitude;
  return TN_CAST(tn_long, order) * 0x10000 * 0x10000 + (0x7fffffff - column);
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  const tn_index row = cube * (UNITS / LANES) + unit / LANES;
  const tn_index end = row < a.rows ? a.length : TN_CAST(tn_index, 0);
  const tn_long beyond = TN_CAST(tn_long, 0x7fffffff) * 0x10000 * 0x10000;
  tn_long taken = beyond;
  for (int place = 0; place < a.count; ++place) {
    tn_long best = -beyond;
    TN_UNROLL_LOADS(4) for (tn_index k = unit % LANES; k < end; k += LANES) {
      const tn_long rank = rank_of(load_x(TN_ARGUMENTS row, TN_CAST(int, k)), TN_CAST(int, k));
      best = rank < taken && rank > best ? rank : best;
    }
    TN_MERGE_LANES(tn_long, best, tn_max, LANES);
    taken = best;
    if (unit % LANES == 0 && row < a.rows) {
      const int column = 0x7fffffff - TN_CAST(int, best & 0x7fffffff);
      store_place(TN_ARGUMENTS row, place, load_x(TN_ARGUMENTS row, column), column);
    }
  }
}

#include "each_unit"
