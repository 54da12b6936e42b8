// A program of the kernel IR, or one in HIP. Each thread runs the statements that the SDK emits.
TN_INLINE void run_workgroup(const Arguments a) {
#if SHARED_BYTES > 0
  __shared__ Vector tn_shared[SHARED_BYTES / sizeof(Vector)];
#endif
  TN_PROGRAM
}
