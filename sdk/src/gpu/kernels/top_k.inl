// TOP_K. A lane group shares a row. Each round finds the greatest value that ranks below the winner
// of the round before. The units take turns to keep a winner, and store theirs together.
#include "lane_sums"

// A plugin's file "lane_groups" may have a faster way.
#ifndef TN_GREATEST_OF_LANES
#define TN_GREATEST_OF_LANES(value, lanes) TN_MERGE_LANES(tn_long, value, tn_max, lanes)
#endif

// A different number for each column, and a greater one for the column that comes first.
TN_INLINE tn_long rank_of(float value, int column) {
  const int magnitude = TN_CAST(int, tn_to_bits(value) & 0x7fffffffu);
  const bool negative = (tn_to_bits(value) >> 31u) != 0u;
  const int order = magnitude > 0x7f800000 ? 0x7f800001 : negative ? -magnitude : magnitude;
  return TN_CAST(tn_long, order) * 0x10000 * 0x10000 + (0x7fffffff - column);
}

#define BEYOND (TN_CAST(tn_long, 0x7fffffff) * 0x10000 * 0x10000)

// A column past the row's end ranks below all others.
TN_INLINE tn_long rank_at(TN_PARAMETERS tn_index row, tn_index column) {
  const float value = load_x(TN_ARGUMENTS row, TN_CAST(int, tn_min(column, a.length - 1)));
  return column < a.length ? rank_of(value, TN_CAST(int, column)) : -BEYOND;
}

TN_INLINE void store_winner(TN_PARAMETERS tn_index row, int place, tn_long rank, bool stores) {
  const int column = place < a.count ? 0x7fffffff - TN_CAST(int, rank & 0x7fffffff) : 0;
  const float value = load_x(TN_ARGUMENTS row, column);
  float weight = 0.0f;
#if SOFTMAX
  float highest = place < a.count ? value : TN_MINUS_INFINITY;
  TN_MERGE_LANES(float, highest, fmaxf, LANES);
  weight = place < a.count ? expf(value - (highest == TN_MINUS_INFINITY ? 0.0f : highest)) : 0.0f;
  float total = weight;
  TN_SUM_LANES(total, LANES);
  weight = tn_to_bits(total) == 0u ? 0.0f : weight / total;
#endif
  if (stores && place < a.count) {
    store_place(TN_ARGUMENTS row, place, value, column, weight);
  }
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  // A lane group past the last row repeats that, and stores nothing.
  const tn_index wanted = cube * (UNITS / LANES) + unit / LANES;
  const tn_index row = tn_min(wanted, a.rows - 1);
  const int lane = unit % LANES;
#if HELD > 0
  tn_long held[HELD];
  TN_UNROLL for (int i = 0; i < HELD; ++i) { held[i] = rank_at(TN_ARGUMENTS row, i * LANES + lane); }
#endif
  tn_long taken = BEYOND;
  for (int first = 0; first < a.count; first += LANES) {
    tn_long own = taken;
    for (int place = first; place < tn_min(first + LANES, a.count); ++place) {
      tn_long best = -BEYOND;
#if HELD > 0
      TN_UNROLL for (int i = 0; i < HELD; ++i) {
        const tn_long rank = held[i];
#else
      TN_UNROLL_LOADS(4) for (tn_index k = lane; k < a.length; k += LANES) {
        const tn_long rank = rank_at(TN_ARGUMENTS row, k);
#endif
        best = rank < taken && rank > best ? rank : best;
      }
      TN_GREATEST_OF_LANES(best, LANES);
      taken = best;
      own = place == first + lane ? best : own;
    }
    store_winner(TN_ARGUMENTS row, first + lane, own, wanted < a.rows);
  }
}

#include "each_unit"
