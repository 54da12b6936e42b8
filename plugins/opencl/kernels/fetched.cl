// Sixteen weights on their way to tensor cores, in the least form that all of a kernel's have.
#include "formats.cl"
#include "matrix.cl"

#if FETCHES_CODES
typedef Codes Fetched;

TN_INLINE void keep_weights(Fetched fetched, local uint4* target) {
  float values[16];
  expand_codes(fetched, values);
  target[0] = eight_factors(values);
  target[1] = eight_factors(values + 8);
}
#else
typedef uint8 Fetched;

TN_INLINE Fetched sixteen_factors(const float values[16]) {
  return (uint8)(eight_factors(values), eight_factors(values + 8));
}

TN_INLINE void keep_weights(Fetched fetched, local uint4* target) {
  target[0] = fetched.lo;
  target[1] = fetched.hi;
}
#endif
