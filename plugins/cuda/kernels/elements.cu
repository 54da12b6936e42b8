// MAP, GATHER, SCATTER and DEQUANTIZE. A thread computes one run of kWidth neighbouring elements.
//
// Generated: compute_run.

TN_KERNEL(elements, kThreads) {
  begin_kernel();
  const long long first = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * kWidth;
  if (first < a.count) {
    compute_run(a, first);
  }
}
