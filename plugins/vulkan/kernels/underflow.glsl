// Keeps a product of f32 by f32 right where the driver flushes subnormals to zero. CHECKS_UNDERFLOW
// is set for such a product.
//
// A workgroup watches for factors that are below 2^-60 but not zero. If it has seen one, a sum
// below 2^-60 may have lost terms to underflow, so one invocation adds it up again with gradual
// underflow.
#include "lane_groups.glsl"

#if CHECKS_UNDERFLOW
vec4 left_quad(int row, int column, const bool first_time);

const uint kUnderflowRiskBits = (127u - 60u) << 23;
uvec4 least_bits = uvec4(~0u);  // doubled, which drops the sign; less 1, which makes zero the most

void watch(vec4 factors) { least_bits = min(least_bits, floatBitsToUint(factors) * 2u - 1u); }

// Every invocation of the workgroup calls it.
bool may_have_underflowed() {
  int seen = any(lessThan(least_bits, uvec4(2u * kUnderflowRiskBits))) ? 1 : 0;
  TN_MERGE_LANES(int, seen, max, WORKGROUP_SIZE);
  return seen > 0;
}

// The sums of a job for a row of the tile.
vec2 recompute_small_sums(vec2 sums, int projection, tn_index batch, int row, tn_index job,
                          float scale) {
  [[dont_unroll]] for (int side = 0; side < 2; ++side) {
    if (unsigned_bits(sums[side]) < kUnderflowRiskBits) {
      WeightRow right = weight_row(projection, side, batch, job);
      float sum = 0.0;
      [[dont_unroll]] for (int k = 0; k < int(a.depth); ++k) {
        PieceWords got = fetch(right.reader, right, k / 4);
        float weight = decode_quad(right.reader, right, got, k / 4, 0, 0, 1.0)[k % 4];
        sum =
            tn_gradual_add(sum, tn_gradual_multiply(left_quad(row, k & ~3, false)[k % 4], weight));
      }
      sums[side] = tn_gradual_multiply(sum, scale);
    }
  }
  return sums;
}
#else
#define watch(factors)
#define may_have_underflowed() false
#define recompute_small_sums(sums, projection, batch, row, job, scale) sums
#endif
