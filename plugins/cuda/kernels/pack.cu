// Packs a slice of a tensor's rows. A CTA writes a strip and its row words, and a warp a step.
//
// Generated: row_scale.

TN_KERNEL(pack, kThreads) {
  constexpr int kWarps = kThreads / 32;
  __shared__ float bounds[kWarps][8];
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  // The last row also fills what is left of its strip.
  const long long row = min((int)blockIdx.x * 8 + lane / 4, a.slice_rows - 1);
  const PlainRow plain{global<unsigned char>(a.data + row * a.row_bytes),
                       global<unsigned char>(a.scales + row * a.row_scale_bytes),
                       row_scale(a, row)};
  const int strip = a.first_row / 8 + blockIdx.x;
  unsigned char* units = global<unsigned char>(a.target + strip * strip_bytes<Format>(a.depth));

  float bound = 0;
#pragma unroll 1
  for (int step = warp; step < a.depth / 64; step += kWarps) {
    const float own =
        Format::pack(plain, step, lane, units + step / Format::kUnitSteps * Format::kUnitBytes);
    bound = own < infinity() ? fmaxf(bound, own) : bound;
  }
  bound = maximum_over<4>(bound);
  if (lane % 4 == 0) {
    bounds[warp][lane / 4] = bound;
  }
  __syncthreads();
  if (warp == 0 && lane % 4 == 0) {
    for (int other = 1; other < kWarps; ++other) {
      bound = fmaxf(bound, bounds[other][lane / 4]);
    }
    global<unsigned>(row_words<Format>(a.target, a.rows, a.depth))[strip * 8 + lane / 4] =
        Format::row_word(plain, bound);
  }
}
