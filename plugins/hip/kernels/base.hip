// What every kernel starts with: its place in the grid, and access to device memory.
#define FOR(i, count) TN_UNROLL for (int i = 0; i < (count); ++i)
#define NO_UNROLL _Pragma("unroll 1")

#ifdef TN_NVIDIA
#define TN_LAUNCH_BOUNDS __launch_bounds__(UNITS)
#define INLINED
#define __builtin_memcpy memcpy
#else
// A lambda that is called keeps all that it refers to in scratch memory.
#define INLINED __attribute__((always_inline))
// With two wavefronts to a SIMD, one computes while the other waits for memory.
#define TN_LAUNCH_BOUNDS \
  __attribute__((amdgpu_flat_work_group_size(1, UNITS), amdgpu_waves_per_eu(2)))
#endif

TN_INLINE tn_long cube_number() { return blockIdx.x + (tn_long)blockIdx.y * GRID_WIDTH; }

template <class Number>
constexpr Number divide_up(Number count, int step) {
  return (count + step - 1) / step;
}

template <class To, class From>
TN_INLINE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof(To));
  return to;
}

// The widest access to memory.
struct alignas(16) Vector {
  tn_uint words[4];
};

typedef char* tn_address;
struct alignas(8) tn_words2 {
  tn_uint x, y;
};
struct alignas(16) tn_words4 {
  tn_uint x, y, z, w;
};
#define TN_POINTER(Stored, address) (Stored*)(address)
#include "memory.inl"
