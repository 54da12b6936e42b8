// MAP, GATHER, SCATTER and DEQUANTIZE. A unit has one run of neighbouring elements.
TN_INLINE void run_cube(const Arguments a) {
  if (unit_in_grid() < a.count) {
    compute_run(a, unit_in_grid());
  }
}
