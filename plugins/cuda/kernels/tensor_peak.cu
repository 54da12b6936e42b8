// The first pass of a QUANTIZE with a tensor scale: each CTA leaves the peak of its share.
//
// Generated: load_x.

TN_KERNEL(tensor_peak, kThreads) {
  begin_kernel();
  float peak = 0;
#pragma unroll 1
  for (long long i = blockIdx.x * kThreads + threadIdx.x; i < a.rows * a.length;
       i += gridDim.x * kThreads) {
    peak = with_value(peak, load_x(a, (Index)i / (Index)a.length, (Index)i % (Index)a.length));
  }
  peak = peak_over<kThreads>(peak);
  if (threadIdx.x == 0) {
    global<float>(a.peaks)[blockIdx.x] = peak;
  }
}
