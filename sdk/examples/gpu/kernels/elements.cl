// Map, gather, scatter and dequantize. Each work-item computes one run of neighbouring elements.
kernel void run(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  if (get_global_id(0) < a.count) {
    compute_run(a, (tn_index)get_global_id(0));
  }
}
