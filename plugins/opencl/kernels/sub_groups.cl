// Exchanges within a sub-group: a run of SUB_GROUP_SIZE neighbouring work-items. Without sub-groups
// SUB_GROUP_SIZE is 1.

// The value of the work-item whose number differs by the bits `gap`, which is less than
// SUB_GROUP_SIZE.
TN_INLINE uint swap_bits(uint value, int gap) {
#if SUB_GROUP_SIZE == 1
  return value;
#elif defined(TN_PTX_PLANES)
  uint other;
  __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 0x1f, 0xffffffff;"
                   : "=r"(other)
                   : "r"(value), "r"(gap));
  return other;
#elif defined(TN_INTEL_SUB_GROUPS)
  return intel_sub_group_shuffle_xor(value, (uint)gap);
#else
  return sub_group_shuffle_xor(value, (uint)gap);
#endif
}

TN_INLINE float swap_float(float value, int gap) {
  return as_float(swap_bits(as_uint(value), gap));
}
TN_INLINE int swap_int(int value, int gap) { return as_int(swap_bits(as_uint(value), gap)); }

TN_INLINE long swap_long(long value, int gap) {
  const uint2 halves = as_uint2(value);
  return as_long((uint2)(swap_bits(halves.x, gap), swap_bits(halves.y, gap)));
}

#define SWAP(type) JOINED(swap_, type)
