// Tries one optional instruction on known values. Each work-item writes 1 if it got what it should.
#include "dot.cl"
#include "matrix.cl"
#include "sub_groups.cl"

#if defined(PROBES_SUB_GROUPS)

TN_INLINE bool works(local uint4* rows, int seed) {
  bool right = true;
  TN_UNROLL for (int gap = 1; gap < SUB_GROUP_SIZE; gap *= 2) {
    right &= swap_int(local_id() + seed, gap) == (local_id() ^ gap) + seed;
  }
  return right;
}

#elif defined(PROBES_DOT)

TN_INLINE bool works(local uint4* rows, int seed) {
  const int own = local_id() + seed;
  return dot_bytes(as_uint((char4)(own, -128, 3, -5)), as_uint((char4)(-2, 127, own, -7)), 1000) ==
         own - 128 * 127 + 35 + 1000;
}

#else

// Small integers, whose products and sums are exact. Rows 16 to 23 are the right side.
TN_INLINE float term_of(int row, int k, int seed) {
  return (float)((row * 7 + k * k + seed) % 13 - 6);
}

TN_INLINE bool works(local uint4* rows, int seed) {
  if (local_id() < 24 * 4) {
    float values[8];
    FOR_EACH(i, 8) { values[i] = term_of(local_id() / 4, local_id() % 4 * 8 + i, seed); }
    rows[local_id()] = eight_factors(values);
  }
  meet();
  float sums[4] = {0.0f, 0.0f, 0.0f, 0.0f};
  multiply_fragments(sums, load_fragment(rows), load_fragment(rows + 32), load_fragment(rows + 64));
  const int lane = local_id() % 32;
  bool right = true;
  FOR_EACH(i, 4) {
    float expected = 0.0f;
    for (int k = 0; k < 32; ++k) {
      expected +=
          term_of(i / 2 * 8 + lane / 4, k, seed) * term_of(16 + lane % 4 * 2 + i % 2, k, seed);
    }
    right &= sums[i] == expected;
  }
  return right;
}

#endif

// The seed is 0, which the compiler cannot know.
KERNEL tenon_probe(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local uint4 rows[24 * 4];
  a.verdicts[local_id()] = works(rows, a.seed) ? 1 : 0;
}
