// An invocation's place in its workgroup, and how a lane group of neighbouring invocations combines
// its values.
//
// SUBGROUP_SIZE is the width of a subgroup, or 0 where there are none. A lane group's size is a
// power of two. What it cannot pass within a subgroup goes through shared memory, so every
// invocation of a workgroup makes each call.
#if SUBGROUP_SIZE > 0
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif

int invocation_id() {
#if SUBGROUP_SIZE > 0
  return int(gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID);
#else
  return int(gl_LocalInvocationID.x);
#endif
}

shared uint passed[WORKGROUP_SIZE];

// The value of the invocation whose number differs in the bit `gap`.
uint exchange(uint value, int gap) {
#if SUBGROUP_SIZE > 0
  if (gap < SUBGROUP_SIZE) {
    return subgroupShuffleXor(value, uint(gap));
  }
#endif
  passed[invocation_id()] = value;
  barrier();
  value = passed[invocation_id() ^ gap];
  barrier();
  return value;
}
int exchange(int value, int gap) { return int(exchange(uint(value), gap)); }
float exchange(float value, int gap) {
  return uintBitsToFloat(exchange(floatBitsToUint(value), gap));
}
int64_t exchange(int64_t value, int gap) {
  ivec2 words = unpackInt2x32(value);
  return packInt2x32(ivec2(exchange(words.x, gap), exchange(words.y, gap)));
}

float lane_group_sum(float value, const int lanes) {
  int gap = 1;
#if SUBGROUP_SIZE > 0
  if (lanes >= SUBGROUP_SIZE) {
    value = subgroupAdd(value);
    gap = SUBGROUP_SIZE;
  }
#endif
  [[unroll]] for (; gap < lanes; gap *= 2) { value += exchange(value, gap); }
  return value;
}
#define TN_SUM_LANES(value, lanes) value = lane_group_sum(value, lanes)

#define TN_MERGE_LANES(Type, value, merge, lanes)       \
  [[unroll]] for (int gap = 1; gap < lanes; gap *= 2) { \
    const Type other = exchange(value, gap);            \
    value = merge(value, other);                        \
  }
