// How threads, CTAs and consecutive kernels meet.

// A kernel that passes on the address of its arguments, to TMA or to a function that is not
// inlined, needs them left in place. The others go without __grid_constant__: with it, NVRTC never
// finishes compiling some of them, such as a reduction in parts.
#ifdef TN_ARGUMENTS_IN_PLACE
#define TN_PARAMETER const __grid_constant__ Arguments a
#else
#define TN_PARAMETER const Arguments a
#endif
#define TN_KERNEL(name, ...) \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__) name(TN_PARAMETER)

constexpr int kThreads = UNITS;
constexpr unsigned kAllLanes = 0xffffffffu;
/// Marks the number of a row of INDEXED_MATMUL whose index is out of range.
constexpr int kNoExpert = 1 << 31;

TN_INLINE float infinity() { return tn_from_bits(0x7f800000u); }

template <class Integer>
TN_INLINE constexpr Integer divide_up(Integer value, int step) {
  return (value + step - 1) / step;
}

// On Hopper a kernel may start while the one before it still runs. Until `await_predecessor` it
// reads only constants and writes nothing. Every kernel calls it, so the order is transitive.
TN_INLINE void await_predecessor() {
#if TN_TIER >= 90
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The next kernel may start once every thread of this one has called this, or has ended.
TN_INLINE void admit_successor() {
#if TN_TIER >= 90
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

TN_INLINE void begin_kernel() {
  admit_successor();
  await_predecessor();
}

TN_INLINE void prefetch(long long address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

TN_INLINE float exchanged(float value, int mask) { return __shfl_xor_sync(kAllLanes, value, mask); }
TN_INLINE long long exchanged(long long value, int mask) {
  return __shfl_xor_sync(kAllLanes, value, mask);
}

/// Gives each of kLanes neighbouring threads the combination of all their values. If they are more
/// than a warp, all kCtaSize threads of the CTA take part. `merge` is commutative.
template <int kLanes, int kCtaSize = kLanes, class Value, class Merge>
TN_INLINE Value combine(Value value, Merge merge) {
#pragma unroll
  for (int mask = (kLanes < 32 ? kLanes : 32) / 2; mask > 0; mask /= 2) {
    value = merge(value, exchanged(value, mask));
  }
  if constexpr (kLanes > 32) {
    constexpr int kWarps = kLanes / 32;
    __shared__ Value of_all[kCtaSize / 32];
    const Value* of_warp = of_all + (kCtaSize > kLanes ? threadIdx.x / kLanes * kWarps : 0);
    __syncthreads();
    if (threadIdx.x % 32 == 0) {
      of_all[threadIdx.x / 32] = value;
    }
    __syncthreads();
    if constexpr ((kWarps & (kWarps - 1)) == 0) {
      return combine<kWarps>(of_warp[threadIdx.x % kWarps], merge);
    }
    value = of_warp[0];
    for (int warp = 1; warp < kWarps; ++warp) {
      value = merge(value, of_warp[warp]);
    }
  }
  return value;
}

template <int kLanes>
TN_INLINE float sum_over(float value) {
  return combine<kLanes>(value, [](float x, float y) { return x + y; });
}

/// NaN is passed over.
template <int kLanes>
TN_INLINE float maximum_over(float value) {
  return combine<kLanes>(value, [](float x, float y) { return fmaxf(x, y); });
}

/// True in the last of `ctas` CTAs to get here, which then sees what the others wrote before.
/// It leaves the counter at zero, for the next launch.
TN_INLINE bool arrives_last(unsigned* counter, int ctas) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(counter, ctas - 1) == ctas - 1;
    __threadfence();
  }
  return __syncthreads_or(last);
}

/// Powers of two that take values into f16's range, and back.
struct Scaling {
  float up;
  float down;

  /// Puts the magnitude `peak` between 2^14 and 2^15.
  TN_INLINE Scaling of(float peak) {
    const unsigned exponent = min(max(tn_to_bits(peak) >> 23, 15u), 254u);
    return {tn_from_bits((268 - exponent) << 23), tn_from_bits((exponent - 14) << 23)};
  }
};
