// The entry point of the SDK's kernels.

TN_KERNEL(TN_ENTRY, kThreads) {
  begin_kernel();
  run_unit(a, blockIdx.x, threadIdx.x);
}
