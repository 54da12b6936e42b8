// What an emitted program calls in CUDA C++. A cube is a block, and a plane is a warp, or all of a
// cube that is smaller than one.
#pragma nv_diag_suppress 177, 550  // a program need not use each result

TN_INLINE int tn_unit() { return threadIdx.x; }
TN_INLINE unsigned tn_lanes(int width) { return 0xffffffffu >> (32 - width); }

TN_INLINE int tn_atomic_add(int& place, int value) { return atomicAdd(&place, value); }
TN_INLINE int tn_atomic_maximum(int& place, int value) { return atomicMax(&place, value); }
TN_INLINE int tn_atomic_exchange(int& place, int value) { return atomicExch(&place, value); }

TN_INLINE void tn_sync_unit(int) {}
TN_INLINE void tn_sync_plane(int width) { __syncwarp(tn_lanes(width)); }
TN_INLINE void tn_sync_cube(int) { __syncthreads(); }

// Any unit may have read the atomic before the barrier, and any may write one after it. So each
// fences on both sides.
TN_INLINE void tn_sync_device(int) {
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
  __syncthreads();
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

TN_INLINE void tn_async_fence() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

TN_INLINE int tn_plane_shuffle_i32(int value, int lane, int width) {
  return __shfl_sync(tn_lanes(width), value, lane & (width - 1));
}

TN_INLINE long long tn_plane_ballot(bool vote, int width) {
  return __ballot_sync(tn_lanes(width), vote);
}

// A matrix is 16 by 8. Of each 8 by 8 part of it, or of a tile, unit u holds columns 2 (u % 4) and
// the next of row u / 4.
struct tn_matrix {
  float sums[4];
};

TN_INLINE long long tn_pair_offset(long long stride, int row, int column) {
  const int lane = threadIdx.x % 32;
  return (row + lane / 4) * stride + column + lane % 4 * 2;
}

TN_INLINE unsigned tn_pair(const unsigned short* tile, long long stride, int row, int column) {
  const unsigned short* pair = tile + tn_pair_offset(stride, row, column);
  return pair[0] | (unsigned)pair[1] << 16;
}

TN_INLINE void tn_store_matrix(const tn_matrix& matrix, float* tile, long long stride) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    tile[tn_pair_offset(stride, i / 2 * 8, i % 2)] = matrix.sums[i];
  }
}

#define TN_SUMS(c) "+f"(c.sums[0]), "+f"(c.sums[1]), "+f"(c.sums[2]), "+f"(c.sums[3])

TN_INLINE void tn_multiply_16x8x8_f16(tn_matrix& c, const unsigned short* a, long long a_stride,
                                      const unsigned short* b, long long b_stride) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
      "{%0,%1,%2,%3};"
      : TN_SUMS(c)
      : "r"(tn_pair(a, a_stride, 0, 0)), "r"(tn_pair(a, a_stride, 8, 0)),
        "r"(tn_pair(b, b_stride, 0, 0)));
}

#define TN_MULTIPLY_16X8X16(type)                                                        \
  TN_INLINE void tn_multiply_16x8x16_##type(tn_matrix& c, const unsigned short* a,       \
                                            long long a_stride, const unsigned short* b, \
                                            long long b_stride) {                        \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #type "." #type                \
                 ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"            \
                 : TN_SUMS(c)                                                            \
                 : "r"(tn_pair(a, a_stride, 0, 0)), "r"(tn_pair(a, a_stride, 8, 0)),     \
                   "r"(tn_pair(a, a_stride, 0, 8)), "r"(tn_pair(a, a_stride, 8, 8)),     \
                   "r"(tn_pair(b, b_stride, 0, 0)), "r"(tn_pair(b, b_stride, 0, 8)));    \
  }
TN_MULTIPLY_16X8X16(f16)
TN_MULTIPLY_16X8X16(bf16)
