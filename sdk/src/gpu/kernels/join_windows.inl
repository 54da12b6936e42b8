// Adds the splits of a convolution in their order, and finishes them. A unit has a run of a row.
TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  if (unit >= a.count - cube * UNITS) {
    return;
  }
  const tn_index row = tn_quotient(cube * UNITS + unit, a.runs);
  const int column = TN_CAST(int, tn_modulo(cube * UNITS + unit, a.runs)) * RUN_WIDTH;
  tn_term sums[RUN_WIDTH];
  load_part(TN_ARGUMENTS 0, row, column, sums);
  TN_UNROLL for (int split = 1; split < SPLITS; ++split) {
    tn_term part[RUN_WIDTH];
    load_part(TN_ARGUMENTS split, row, column, part);
    TN_UNROLL for (int i = 0; i < RUN_WIDTH; ++i) { sums[i] += part[i]; }
  }
  store_results(TN_ARGUMENTS 0, row, column, results_of(TN_ARGUMENTS row, column, sums));
}

#include "each_unit"
