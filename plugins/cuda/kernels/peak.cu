// The peak that a tensor's scale comes from. Each CTA stores the peak of its share.
//
// Generated: load_element and store_peak.

TN_KERNEL(peak, kThreads) {
  begin_kernel();
  float found = 0;
#pragma unroll 4
  for (tn_index i = blockIdx.x * kThreads + threadIdx.x; i < a.count; i += a.cubes * kThreads) {
    found = greater_peak(found, load_element(a, i));
  }
  found = combine<kThreads>(found, [](float x, float y) { return greater_peak(x, y); });
  if (threadIdx.x == 0) {
    store_peak(a, blockIdx.x, found);
  }
}
