// The left side of matmul_matrix: a work-group computes a row's MAP and norm, and writes it as
// 16-bit floats, padded with zeros to a.pitch. For f16 it scales the row by a power of two, which
// puts the largest finite value below 2^15, and notes the factor that undoes that.
#define LANE_GROUP_SIZE WORK_GROUP_SIZE
#include "matrix.cl"
#include "row_statistics.cl"

KERNEL tenon_narrow_rows(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local float slots[REDUCTION_SLOTS];
  const tn_index row = (tn_index)work_group_id();
  const float2 found = shift_and_scale(a, slots, row, a.length);
  float values[WIDTH];

  int shift = 0;
#if !BF16_FACTORS
  float peak = FLT_MIN;
  FOR_OWN_RUNS(column, a.length) {
    finish_run(a, row, column, found.x, found.y, false, values);
    FOR_EACH(i, WIDTH) { peak = isfinite(values[i]) ? fmax(peak, fabs(values[i])) : peak; }
  }
  shift = 141 - (as_int(lane_group_maximum(slots, peak)) >> 23);
#endif
  if (local_id() == 0) {
    ((global float*)a.row_factors)[row] = ldexp(1.0f, -shift);
  }

  global ushort* const target = (global ushort*)a.narrowed + (long)row * a.pitch;
  FOR_OWN_RUNS(column, a.pitch) {
    FOR_EACH(i, WIDTH) { values[i] = 0.0f; }
    if (column < a.length) {
      finish_run(a, row, column, found.x, found.y, true, values);
    }
    FOR_EACH(i, WIDTH) {
      target[column + i] =
          (ushort)narrow_factor(BF16_FACTORS ? values[i] : ldexp(values[i], shift));
    }
  }
}
