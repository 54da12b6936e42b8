// Sixteen weights on their way to tensor cores, in the least form that all of a kernel's have.
//
// With SCALES_WEIGHTS they are rounded to f16 under their row's gain. The row's `peak` is then at
// least 1/256 of each finite weight that has passed.
#include "codes.inl"
#include "matrix.cl"

typedef struct {
  float gain;
  float peak;
} Range;

TN_INLINE void widen_range(Range* range, float size) {
  range->peak = size < INFINITY ? fmax(range->peak, size) : range->peak;
}

#if FETCHES_CODES
typedef Codes Fetched;
#define fetch_weights(a, projection, side, batch, job, k, part, range) \
  load_codes(a, projection, side, batch, job, 2 * (int)((k) >> 5) + (part))

TN_INLINE void keep_weights(Fetched fetched, Range* range, local uint4* target) {
  widen_range(range, fmax(fabs(fetched.scale), fabs(fetched.minimum) * 0x1p-7f));
  fetched.scale *= range->gain;
  fetched.minimum *= range->gain;
  float values[16];
  TN_EXPAND(fetched, tn_integer_code(byte, fetched), values);
  target[0] = eight_factors(values);
  target[1] = eight_factors(values + 8);
}
#else
typedef uint8 Fetched;

TN_INLINE Fetched sixteen_factors(float values[16], Range* range) {
#if SCALES_WEIGHTS
  FOR_EACH(i, 16) {
    widen_range(range, fabs(values[i]) * 0x1p-7f);
    values[i] *= range->gain;
  }
#endif
  return (uint8)(eight_factors(values), eight_factors(values + 8));
}

TN_INLINE void keep_weights(Fetched fetched, Range* range, local uint4* target) {
  target[0] = fetched.lo;
  target[1] = fetched.hi;
}
#endif
