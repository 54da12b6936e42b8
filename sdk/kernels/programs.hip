// What an emitted program calls in HIP. A cube is a workgroup, and a plane is a wavefront of 32 or
// 64 lanes, or all of a cube that is smaller than one.

TN_INLINE int tn_unit() { return __builtin_amdgcn_workitem_id_x(); }

TN_INLINE int tn_atomic_add(int& place, int value) {
  return __hip_atomic_fetch_add(&place, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
TN_INLINE int tn_atomic_maximum(int& place, int value) {
  return __hip_atomic_fetch_max(&place, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
TN_INLINE int tn_atomic_exchange(int& place, int value) {
  return __hip_atomic_exchange(&place, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

TN_INLINE void tn_sync_unit(int) {}

TN_INLINE void tn_sync_plane(int) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

TN_INLINE void tn_sync_cube(int) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Any unit may have read the atomic before the barrier, and any may write one after it.
TN_INLINE void tn_sync_device(int) {
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
}

TN_INLINE void tn_async_fence() {}

// The instruction counts lanes in bytes.
TN_INLINE int tn_plane_shuffle_i32(int value, int lane, int width) {
  return __builtin_amdgcn_ds_bpermute((lane & (width - 1)) * 4, value);
}

TN_INLINE long long tn_plane_ballot(bool vote, int) { return __builtin_amdgcn_ballot_w64(vote); }

// A matrix is 16 by 16 on the devices that have a product of 16 by 16 by 16 halves.
#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
// Lane l holds column l % 16 of the four rows from l / 16 * 4, and that part of each tile's row.
constexpr int kTnSums = 4;
constexpr int kTnFactors = 4;
TN_INLINE int tn_sum_row(int i) { return tn_unit() % 64 / 16 * 4 + i; }
TN_INLINE int tn_first_factor() { return tn_sum_row(0); }
#ifdef __gfx90a__
// Its product of halves takes subnormals as zero, and its product of floats does not.
template <class Factors, class Sums>
TN_INLINE Sums tn_widened_product(Factors a, Factors b, Sums c) {
  for (int i = 0; i < kTnFactors; ++i) {
    c = __builtin_amdgcn_mfma_f32_16x16x4f32((float)a[i], (float)b[i], c, 0, 0, 0);
  }
  return c;
}
#define TN_MATRIX_PRODUCT tn_widened_product
#else
#define TN_MATRIX_PRODUCT(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#endif
#elif defined(__GFX11__)
// Lane l holds column l % 16 of every second row from l / 16, and a whole row of each tile.
constexpr int kTnSums = 8;
constexpr int kTnFactors = 16;
TN_INLINE int tn_sum_row(int i) { return 2 * i + tn_unit() % 32 / 16; }
TN_INLINE int tn_first_factor() { return 0; }
#define TN_MATRIX_PRODUCT(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c)
#elif defined(__gfx1200__) || defined(__gfx1201__)
// Lane l holds column l % 16 of the eight rows from l / 16 * 8, and that part of each tile's row.
constexpr int kTnSums = 8;
constexpr int kTnFactors = 8;
TN_INLINE int tn_sum_row(int i) { return tn_unit() % 32 / 16 * 8 + i; }
TN_INLINE int tn_first_factor() { return tn_sum_row(0); }
#define TN_MATRIX_PRODUCT(a, b, c) __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c)
#endif

#ifdef TN_MATRIX_PRODUCT
typedef float tn_matrix __attribute__((vector_size(4 * kTnSums)));
typedef _Float16 tn_factors __attribute__((vector_size(2 * kTnFactors)));

TN_INLINE tn_factors tn_load_factors(const unsigned short* tile, long long stride) {
  tn_factors factors;
  __builtin_memcpy(&factors, tile + tn_unit() % 16 * stride + tn_first_factor(), sizeof(factors));
  return factors;
}

TN_INLINE void tn_multiply_16x16x16_f16(tn_matrix& c, const unsigned short* a, long long a_stride,
                                        const unsigned short* b, long long b_stride) {
  c = TN_MATRIX_PRODUCT(tn_load_factors(a, a_stride), tn_load_factors(b, b_stride), c);
}

TN_INLINE void tn_store_matrix(const tn_matrix& matrix, float* tile, long long stride) {
  for (int i = 0; i < kTnSums; ++i) {
    tile[tn_sum_row(i) * stride + tn_unit() % 16] = matrix[i];
  }
}
#endif
