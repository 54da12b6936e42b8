// The left side of matmul_matrices: a workgroup computes a row's MAP and norm, and writes it as f16
// under a power of two, in the blocks of left_blocks.glsl. Rows are padded with zeros to whole
// steps of STEP_DEPTH values, and each batch starts a block.
#include "halves.glsl"
#include "statistics.glsl"

void main() {
  tn_index row = tn_index(workgroup_id());
  vec2 found = row_statistics(row, a.length, invocation_id(), WORKGROUP_SIZE);
  float values[WIDTH];
  float peak = 0.0;
  EACH_RUN(column, invocation_id(), WORKGROUP_SIZE, a.length) {
    finish_run(row, column, found.x, found.y, false, values);
    [[unroll]] for (int i = 0; i < WIDTH; ++i) {
      peak = tn_is_finite(values[i]) ? max(peak, abs(values[i])) : peak;
    }
  }
  int exponent = exponent_for(lane_group_maximum(peak, WORKGROUP_SIZE));
  if (invocation_id() == 0) {
    tn_store_bits32(a.exponents + int64_t(row) * 4, uint(exponent));
  }
  tn_address start = a.halves + (row / a.batch_rows * a.padded_rows + row % a.batch_rows) * (2 * K);
  EACH_RUN(column, invocation_id(), WORKGROUP_SIZE, (a.length + STEP_DEPTH - 1) & -STEP_DEPTH) {
    vec4 quad = vec4(0.0);
    if (column < a.length) {
      finish_run(row, column, found.x, found.y, true, values);
      [[unroll]] for (int i = 0; i < WIDTH; ++i) { quad[i] = values[i]; }
    }
    uvec2 rounded = to_halves(quad * power_of_two(exponent));
    tn_address place = start + int64_t(column / K) * a.slice_bytes + (column & K - 1) * 2;
#if WIDTH == 4
    tn_store_words2(place, rounded);
#elif WIDTH == 2
    tn_store_bits32(place, rounded.x);
#else
    tn_store_bits16(place, rounded.x);
#endif
  }
}
