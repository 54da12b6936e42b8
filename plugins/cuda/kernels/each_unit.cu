// For the SDK's kernels, in which a thread needs nothing of another.

TN_KERNEL(TN_ENTRY, kThreads) {
  begin_kernel();
  run_unit(a, blockIdx.x, threadIdx.x);
}
