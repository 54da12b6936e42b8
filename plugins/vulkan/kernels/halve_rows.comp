// The left side of matmul_matrices: a cube computes a row's MAP and norm, and writes it as f16
// under a power of two. Rows are padded with zeros to whole steps of 64 values, and each step of
// all rows lies together.
#include "halves.glsl"
#include "statistics.glsl"

void main() {
  tn_index row = tn_index(cube_number());
  vec2 found = row_statistics(row, a.length, unit_number(), UNITS);
  float values[WIDTH];
  float peak = 0.0;
  EACH_RUN(column, unit_number(), UNITS, a.length) {
    finish_run(row, column, found.x, found.y, false, values);
    [[unroll]] for (int i = 0; i < WIDTH; ++i) {
      peak = tn_is_finite(values[i]) ? max(peak, abs(values[i])) : peak;
    }
  }
  int exponent = exponent_for(team_maximum(peak, UNITS));
  if (unit_number() == 0) {
    tn_store_bits32(a.exponents + int64_t(row) * 4, uint(exponent));
  }
  EACH_RUN(column, unit_number(), UNITS, (a.length + 63) & -64) {
    vec4 quad = vec4(0.0);
    if (column < a.length) {
      finish_run(row, column, found.x, found.y, true, values);
      [[unroll]] for (int i = 0; i < WIDTH; ++i) { quad[i] = values[i]; }
    }
    uvec2 rounded = to_halves(quad * power_of_two(exponent));
    tn_address place =
        a.halves + ((int64_t(column >> 6) * a.all_rows + row) * 64 + (column & 63)) * 2;
#if WIDTH == 4
    tn_store_words2(place, rounded);
#elif WIDTH == 2
    tn_store_bits32(place, rounded.x);
#else
    tn_store_bits16(place, rounded.x);
#endif
  }
}
