// Packs a slice of a tensor's rows. A CTA writes a strip and its row words. A warp puts a unit
// together in shared memory.
//
// Generated: Format, row_scale and read_fields.

using Layout = PackedLayout<Format>;

TN_INLINE Stored read_value(const Arguments& a, long long row, int column) {
  unsigned fields[6];
  read_fields(a, row, column, fields);
  const auto [code, signs, scale, minimum, factor, offset] = fields;
  return {code, signs, scale | (Layout::kGroupSign ? signs : minimum) << Format::kScaleBits,
          factor | (offset ^ (Format::kOffsetSign < 0 ? 0x8000 : 0)) << 16};
}

/// A power of two that brings a row whose values are at most `bound` within f16. Under f16 factors
/// it is a pair of f16, and 1 for any ordinary weights.
TN_INLINE unsigned row_word(float bound) {
  const int excess = (int)(tn_to_bits(bound) >> 23) - 127 - 14;
  return Format::kHalfFactor ? (15 - max(excess, 0)) * 0x04000400u
                             : (127 - max(excess, -126)) << 23;
}

TN_KERNEL(pack, kThreads) {
  constexpr int kWarps = kThreads / 32;
  constexpr int kWords = Format::kUnitBytes / 4;
  __shared__ unsigned staged[kWarps][kWords + 1];
  __shared__ unsigned bounds[8];  // as bits, which are ordered as the numbers are
  const int lane = threadIdx.x % 32;
  unsigned* words = staged[threadIdx.x / 32];
  // The last row also fills what is left of its strip.
  const long long row = min((int)blockIdx.x * 8 + lane / 4, a.slice_rows - 1);
  const int strip = a.first_row / 8 + blockIdx.x;
  unsigned* units = global<unsigned>(a.target + strip * Layout::strip_bytes(a.depth));
  bounds[lane % 8] = 0;
  __syncthreads();

  float bound = 0;
#pragma unroll 1
  for (int unit = threadIdx.x / 32; unit < a.depth / (64 * Layout::kSteps); unit += kWarps) {
    for (int i = lane; i < kWords; i += 32) {
      words[i] = 0;
    }
    __syncwarp();
#pragma unroll 1
    for (int step = 0; step < Layout::kSteps; ++step) {
      Stored stored;
#pragma unroll
      for (int i = 0; i < 16; i += Format::kCodeSpan) {
        stored = read_value(a, row, (unit * Layout::kSteps + step) * 64 + lane % 4 * 16 + i);
        Layout::each_slice(
            step, lane, i, stored, [&](unsigned& bits, int first, int width, int place) {
              const auto moved = (unsigned long long)(bits >> first & low_bits(width))
                                 << place % 32;
              if (width > 0 && (i == 0 || &bits == &stored.code || &bits == &stored.signs)) {
                atomicOr(words + place / 32, moved);
                if (Layout::kCodebook) {
                  atomicOr(words + place / 32 + 1, moved >> 32);
                }
              }
            });
      }
      const float own =
          fabsf(Format::widen_factor(stored.factors & low_bits(Format::kFactorBits))) *
              Format::kTop +
          (Layout::kHasOffset ? fabsf(F16::widen(stored.factors >> 16)) * Format::kTopMinimum : 0);
      bound = own < infinity() ? fmaxf(bound, own) : bound;
    }
    __syncwarp();
    for (int i = lane; i < kWords; i += 32) {
      units[(long long)unit * kWords + i] = words[i];
    }
  }
  atomicMax(bounds + lane / 4, tn_to_bits(bound));
  __syncthreads();
  if (threadIdx.x < 32 && lane % 4 == 0) {
    const long long place = Layout::row_words(a.target, a.rows, a.depth, strip);
    global<unsigned>(place)[lane / 4] = row_word(tn_from_bits(bounds[lane / 4]));
    if constexpr (Format::kHasRowScale) {
      Layout::row_scale(place, lane / 4) = row_scale(a, row);
    }
  }
}
