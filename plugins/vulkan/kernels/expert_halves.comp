// The left side of expert_matrices. A workgroup writes one row as f16 under a power of two, padded
// with zeros, and each four values in that kernel's order. That row serves a.sharing neighbouring
// rows of the product.
#include "halves.glsl"
#include "lane_groups.glsl"

vec4 quad_at(int row, int k) {
  float values[4];
  load_left(row * a.sharing, k, values);
  return vec4(values[0], values[1], values[2], values[3]);
}

void main() {
  int row = int(workgroup_id());
  float peak = 0.0;
  for (int k = 4 * invocation_id(); k < a.depth; k += 4 * WORKGROUP_SIZE) {
    peak = peak_with(peak, quad_at(row, k));
  }
  TN_MERGE_LANES(float, peak, max, WORKGROUP_SIZE);
  int exponent = exponent_for(peak);
  if (invocation_id() == 0) {
    tn_store_bits32(a.exponents + int64_t(row) * 4, uint(exponent));
  }
  for (int k = 4 * invocation_id(); k < a.padded_depth; k += 4 * WORKGROUP_SIZE) {
    tn_store_words2(a.halves + (int64_t(row) * a.padded_depth + k) * 2,
                    to_halves(quad_at(row, k).xzyw * power_of_two(exponent)));
  }
}
