// A unit's place in its cube, and how a team of neighbouring units combines its values.
//
// PLANE is the width of a plane, or 0 where there are none. A team is a power of two. What it
// cannot pass within a plane goes through shared memory, so every unit of a cube makes each call.
#if PLANE > 0
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif

const uint kInfinityBits = 0x7f800000u;
#define NEGATIVE_INFINITY uintBitsToFloat(0xff800000u)

int unit_number() {
#if PLANE > 0
  return int(gl_SubgroupID * PLANE + gl_SubgroupInvocationID);
#else
  return int(gl_LocalInvocationID.x);
#endif
}

shared uint passed[UNITS];

// The value of the unit whose number differs in the bit `gap`.
uint exchange(uint value, int gap) {
#if PLANE > 0
  if (gap < PLANE) {
    return subgroupShuffleXor(value, uint(gap));
  }
#endif
  passed[unit_number()] = value;
  barrier();
  value = passed[unit_number() ^ gap];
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

float team_sum(float value, const int lanes) {
  int gap = 1;
#if PLANE > 0
  if (lanes >= PLANE) {
    value = subgroupAdd(value);
    gap = PLANE;
  }
#endif
  [[unroll]] for (; gap < lanes; gap *= 2) { value += exchange(value, gap); }
  return value;
}

// It may pass over a NaN.
float team_maximum(float value, const int lanes) {
  [[unroll]] for (int gap = 1; gap < lanes; gap *= 2) { value = max(value, exchange(value, gap)); }
  return value;
}
