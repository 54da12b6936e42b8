// The left side of matmul_tiles, as factors narrower than f32. A workgroup has a row: it computes
// the MAP and the norm that make it, and its threads take turns to write its pieces.
#include "bytes.hip"
#include "factors.hip"
#include "row_statistics.inl"

TN_INLINE void run_workgroup(const Arguments a) {
  const Row row = measured_row(a, (tn_index)workgroup_id(), true, thread_id());
  int exponent = 0;
#if FACTOR == FACTOR_F16
  exponent = excess_exponent(finite_peak_of(a, row));
  if (thread_id() == 0) {
    ((int*)a.exponents)[row.number] = exponent;
  }
#endif

  const tn_index pieces = divide_up(a.length, 16);
  Piece* const packed = (Piece*)a.packed + (tn_long)row.number * pieces;
  for (tn_index piece = thread_id(); piece < pieces; piece += WORKGROUP_SIZE) {
    float values[16];
    FOR(run, 16 / WIDTH) {
      row_results(a, row, 16 * piece + run * WIDTH, true, values + run * WIDTH);
    }
#if FACTOR == FACTOR_CODES
    const Rounded rounded = rounded_to<127>(values);
    packed[piece] = piece_of(low_bytes(rounded.integers), rounded.step, rounded.step * rounded.sum);
#else
    FOR(i, 16) { values[i] = ldexpf(values[i], -exponent); }
    packed[piece] = piece_of(values);
#endif
  }
}
