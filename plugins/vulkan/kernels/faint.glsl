// Keeps a product of f32 by f32 true where the driver flushes subnormals: MENDS says that it is
// one.
//
// A cube watches for *faint* factors, which are below 2^-60 but not zero. If it has met one, a sum
// that is faint or zero may have lost its terms, and one unit adds those up again with care.
#include "teams.glsl"

#if MENDS
vec4 left_quad(int row, int column, const bool first_time);

const uint kFaintBits = (127u - 60u) << 23;
uvec4 least_bits = uvec4(~0u);  // doubled, which drops the sign; less 1, which makes zero the most

void watch(vec4 factors) { least_bits = min(least_bits, floatBitsToUint(factors) * 2u - 1u); }

// Every unit of the cube calls it.
bool met_faint_factors() {
  return team_maximum(any(lessThan(least_bits, uvec4(2u * kFaintBits))) ? 1.0 : 0.0, UNITS) > 0.0;
}

// The sums of a job for a row of the tile.
vec2 mended(vec2 sums, int projection, tn_index batch, int row, tn_index job, float scale) {
  [[dont_unroll]] for (int side = 0; side < 2; ++side) {
    if (unsigned_bits(sums[side]) < kFaintBits) {
      Row right = weight_row(projection, side, batch, job);
      float sum = 0.0;
      [[dont_unroll]] for (int k = 0; k < int(a.depth); ++k) {
        Piece got = fetch(right.format, right, k / 4);
        float weight = decode_quad(right.format, got, k / 4, 0, 0, 1.0)[k % 4];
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
#define met_faint_factors() false
#define mended(sums, projection, batch, row, job, scale) sums
#endif
