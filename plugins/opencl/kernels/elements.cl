// MAP, GATHER, SCATTER and DEQUANTIZE. Each work-item computes one run of neighbouring elements.
KERNEL tenon_elements(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  const tn_index run = (tn_index)get_global_id(0);
  if (run < a.count) {
    compute_run(a, run);
  }
}
