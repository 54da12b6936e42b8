// PROGRAM. The program says what each unit does.
//
// Generated: run_program.

TN_KERNEL(emitted, kThreads) {
  extern __shared__ __align__(16) char shared_arrays[];
  begin_kernel();
  run_program(a, shared_arrays);
}
