// A program of the kernel IR, or one in OpenCL C. The SDK's emitter writes its statements.
KERNEL tenon_program(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
#if SHARED_BYTES > 0
  local uint4 tn_shared[SHARED_BYTES / 16];
#endif
  TN_PROGRAM
}
