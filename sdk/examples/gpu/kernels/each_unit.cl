// The entry point of the SDK's own kernels: map, gather, scatter and dequantize.
kernel void run(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  run_unit(a, (tn_index)get_group_id(0), (int)get_local_id(0));
}
