// PROGRAM. The program says what each unit does. Past the grid's limit, a CTA runs several cubes
// in turn.
//
// Generated: run_program.

TN_KERNEL(emitted, kThreads) {
  extern __shared__ __align__(16) char shared_arrays[];
  begin_kernel();
  if constexpr (kFolded) {
    for (long long cube = blockIdx.x; cube < a.cubes; cube += gridDim.x) {
      run_program(a, cube, shared_arrays);
      __syncthreads();
    }
  } else {
    run_program(a, blockIdx.x, shared_arrays);
  }
}
