// The left side of matmul_matrix: a work-group computes a row's MAP and norm, and writes it as
// 16-bit floats, padded with zeros to a.pitch. For f16 it scales the row by a power of two, which
// puts the largest finite value below 2^15, and notes the factor that undoes that.
#include "matrix.cl"
#include "row_statistics.inl"

KERNEL tenon_narrow_rows(ARGUMENT_LIST) {
  Arguments a = ARGUMENT_VALUES;
  local float slots[REDUCTION_SLOTS];
  a.slots = slots;
  const Row row = measured_row(a, (tn_index)work_group_id(), true, local_id());
  int shift = 0;
#if !BF16_FACTORS
  shift = 141 - (as_int(fmax(finite_peak_of(a, row), FLT_MIN)) >> 23);
#endif
  if (local_id() == 0) {
    ((global float*)a.row_factors)[row.number] = ldexp(1.0f, -shift);
  }

  global ushort* const target = (global ushort*)a.narrowed + (long)row.number * a.pitch;
  FOR_OWN_RUNS(column, row, a.pitch) {
    float values[WIDTH];
    row_results(a, row, column, true, values);
    FOR_EACH(i, WIDTH) {
      target[column + i] =
          (ushort)narrow_factor(BF16_FACTORS ? values[i] : ldexp(values[i], shift));
    }
  }
}
