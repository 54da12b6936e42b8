// The entry point of the SDK's kernels.
KERNEL TN_ENTRY(ARGUMENT_LIST) {
  Arguments a = ARGUMENT_VALUES;
#ifdef REDUCTION_SLOTS
  local long slots[REDUCTION_SLOTS];
  a.slots = slots;
#endif
#ifdef HAS_SHARED_MEMORY
  local Shared shared_memory;
  a.shared_memory = &shared_memory;
#endif
  run_unit(a, (tn_index)work_group_id(), local_id());
}
