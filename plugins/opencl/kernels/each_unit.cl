// For the SDK's kernels, in which a work-item needs nothing of another.
KERNEL TN_ENTRY(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  run_unit(a, (tn_index)work_group_id(), local_id());
}
