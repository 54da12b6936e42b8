// Pairs of 16-bit floats, the product that a warp computes together, and the copies that feed it.

TN_INLINE unsigned shared_address(const void* place) {
  return (unsigned)__cvta_generic_to_shared(place);
}

/// Starts to copy 16 bytes to shared memory, or zeros unless `wanted`.
TN_INLINE void copy_async(void* target, long long source, bool wanted) {
#if TN_TIER >= 80
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)),
               "l"(source), "r"(wanted ? 16 : 0)
               : "memory");
#else
  *(uint4*)target = wanted ? *global<uint4>(source) : uint4{};
#endif
}

/// The same place, of which the compiler knows nothing. CUDA 13.0 makes an illegal instruction of a
/// copy with a cache policy whose target has a part that is known to be the same in all lanes.
TN_INLINE unsigned char* opaque(unsigned char* place) {
#if TN_TIER >= 90
  return (unsigned char*)__cvta_shared_to_generic(
      __shfl_xor_sync(kAllLanes, shared_address(place), 1));
#else
  return place;
#endif
}

/// As copy_async, for bytes that are read once, and so should not push code and activations out of
/// L2. The target derives from an `opaque` place.
TN_INLINE void stream_async(void* target, long long source, bool wanted) {
#if TN_TIER >= 90
  unsigned long long policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(
                   shared_address(target)),
               "l"(source), "r"(wanted ? 16 : 0), "l"(policy)
               : "memory");
#else
  copy_async(target, source, wanted);
#endif
}

TN_INLINE void commit_copies() {
#if TN_TIER >= 80
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all but the last kPending of this thread's committed groups.
template <int kPending>
TN_INLINE void await_copies() {
#if TN_TIER >= 80
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

template <class Type>
TN_INLINE unsigned pair_of(float low, float high) {
#if TN_TIER >= 80
  unsigned pair;
  if constexpr (kSame<Type, F16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return Type::narrow(low) | (unsigned)Type::narrow(high) << 16;
#endif
}

#define TN_FRAGMENTS(sums, a, b0, b1)                                                 \
  " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+f"(sums[0]), \
                                                                       "+f"(sums[1]), \
                                                                       "+f"(sums[2]), \
                                                                       "+f"(sums[3])  \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1)

/// sums[16, 8] += a[16, 16] * b[8, 16]. Lane 4g + t holds rows g (a0, a2, sums 0 and 1) and g + 8
/// of `a`, and row g of b; depths 2t and 2t + 1 (a0, a1, b0) and those 8 further; and columns 2t
/// and 2t + 1 of the sums.
template <class Type>
TN_INLINE void multiply_add(float* sums, const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if TN_TIER >= 80
  if constexpr (kSame<Type, F16>) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" TN_FRAGMENTS(sums, a, b0, b1));
  } else {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32" TN_FRAGMENTS(sums, a, b0, b1));
  }
#else
  static_assert(kSame<Type, F16>, "Turing multiplies only f16");
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6},"
        " {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
  }
#endif
}

/// Four 8 by 8 matrices, whose rows lanes 8i to 8i + 7 point at.
template <bool kTransposed>
TN_INLINE void load_matrices(const void* row, unsigned (&matrices)[4]) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(shared_address(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
                 : "r"(shared_address(row)));
  }
}
