// A program of the kernel IR, or one in OpenCL C. The SDK's emitter writes its statements.

// Its grid may be folded.
#define cube_number() ((ulong)get_group_id(1) * get_num_groups(0) + get_group_id(0))

KERNEL tenon_program(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
#if SHARED_BYTES > 0
  local uint4 tn_shared[SHARED_BYTES / 16];
#endif
  TN_PROGRAM
}
