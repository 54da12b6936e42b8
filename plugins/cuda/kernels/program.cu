// A program of the kernel IR, or one in CUDA C++. Each thread runs the statements that the SDK
// emits. Its grid may be folded.

TN_INLINE long long cube_number() {
  return blockIdx.x + (blockIdx.y + (long long)blockIdx.z * gridDim.y) * gridDim.x;
}

TN_KERNEL(program, kThreads) {
  extern __shared__ __align__(16) char tn_shared[];
  begin_kernel();
  TN_PROGRAM
}
