// The entry point of the SDK's kernels.
TN_INLINE void run_workgroup(const Arguments a) {
  run_unit(a, (tn_index)workgroup_id(), thread_id());
}
