// The left side of matmul_matrices: a workgroup computes a row's MAP and norm, and writes it as f16
// under a power of two, in the blocks of left_blocks.glsl. Rows are padded with zeros to whole
// steps of STEP_DEPTH values, and each batch starts a block.
#include "halves.glsl"
#include "row_statistics.inl"

void main() {
  tn_index row = tn_index(workgroup_id());
  Row made = measured_row(row, true, invocation_id());
  int exponent = exponent_for(finite_peak_of(made));
  if (invocation_id() == 0) {
    tn_store_bits32(a.exponents + int64_t(row) * 4, uint(exponent));
  }
  tn_address start = a.halves + (row / a.batch_rows * a.padded_rows + row % a.batch_rows) * (2 * K);
  FOR_OWN_RUNS(column, made, (a.length + STEP_DEPTH - 1) & -STEP_DEPTH) {
    float values[WIDTH];
    row_results(made, column, true, values);
    vec4 quad = vec4(0.0);
    [[unroll]] for (int i = 0; i < WIDTH; ++i) { quad[i] = values[i]; }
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
