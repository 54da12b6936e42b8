// For the SDK's kernels, in which a thread needs nothing of another.
TN_INLINE void run_workgroup(const Arguments a) {
  run_unit(a, (tn_index)workgroup_id(), thread_id());
}
