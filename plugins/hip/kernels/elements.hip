// MAP, GATHER, SCATTER and DEQUANTIZE. A thread has one run of neighbouring elements.
TN_INLINE void run_workgroup(const Arguments a) {
  if (thread_in_grid() < a.count) {
    compute_run(a, thread_in_grid());
  }
}
