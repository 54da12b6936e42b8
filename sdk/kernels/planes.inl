// Plane operations, over the dialect's shuffle of an integer.

TN_INLINE float tn_plane_shuffle_f32(float value, int lane, int width) {
  int bits = tn_plane_shuffle_i32(TN_CAST(int, tn_to_bits(value)), lane, width);
  return tn_from_bits(TN_CAST(unsigned, bits));
}

// A plugin defines both where its hardware flushes subnormals.
#ifndef TN_PLANE_ADD
#define TN_PLANE_ADD(a, b) ((a) + (b))
#define TN_PLANE_MAXIMUM tn_maximum_f32
#endif

// The two units of a pair may round differently if a sum is contracted with a product, so all take
// the first unit's result.
#define TN_PLANE_REDUCTION(name, Value, shuffle, merged)    \
  TN_INLINE Value name(Value value, int width) {            \
    for (int gap = width / 2; gap > 0; gap /= 2) {          \
      Value other = shuffle(value, tn_unit() ^ gap, width); \
      value = merged;                                       \
    }                                                       \
    return shuffle(value, 0, width);                        \
  }
TN_PLANE_REDUCTION(tn_plane_sum_f32, float, tn_plane_shuffle_f32, TN_PLANE_ADD(value, other))
TN_PLANE_REDUCTION(tn_plane_sum_i32, int, tn_plane_shuffle_i32,
                   TN_CAST(int, TN_CAST(unsigned, value) + TN_CAST(unsigned, other)))
TN_PLANE_REDUCTION(tn_plane_maximum_f32, float, tn_plane_shuffle_f32,
                   TN_PLANE_MAXIMUM(value, other))
TN_PLANE_REDUCTION(tn_plane_maximum_i32, int, tn_plane_shuffle_i32, value > other ? value : other)
