// Fragments on the matrix instructions of RDNA 3 and 4, in wavefronts of 32.
//
// Lane l gives terms of line l % 16 of each side, and gets eight rows of column l % 16. On RDNA 3
// it gives all 16 terms, so the two halves of a wavefront give the same, and gets every second row
// from l / 16. On RDNA 4 it gives half l / 16 of the terms, and gets the rows from l / 16 * 8.
#include "factors.hip"

#ifdef __GFX12__
#define WMMA(types) __builtin_amdgcn_wmma_##types##_w32_gfx12
constexpr int kLineOperands = 2;
TN_INLINE int sum_row(int i) { return lane_number() / 16 * 8 + i; }
#else
#define WMMA(types) __builtin_amdgcn_wmma_##types##_w32
constexpr int kLineOperands = 1;
TN_INLINE int sum_row(int i) { return 2 * i + lane_number() / 16; }
#endif
TN_INLINE int sum_column(int) { return lane_number() % 16; }

constexpr int kFragmentVectors = kPieceVectors;
constexpr int kOperandBytes = sizeof(Piece) / kLineOperands;
typedef Sum Sums __attribute__((vector_size(32)));

#if FACTOR == FACTOR_F16
typedef _Float16 Operand __attribute__((vector_size(kOperandBytes)));
#elif FACTOR == FACTOR_BF16
typedef short Operand __attribute__((vector_size(kOperandBytes)));
#else
typedef int Operand __attribute__((vector_size(kOperandBytes)));
#endif
typedef Operand LeftFragment;
typedef Operand RightFragment;

TN_INLINE Operand left_fragment(const Vector* lines, int pitch) {
  struct alignas(tn_min(kOperandBytes, 16)) Words {
    tn_uint of[kOperandBytes / 4];
  };
  const Words* const line = (const Words*)(lines + lane_number() % 16 * pitch);
  return same_bits<Operand>(line[lane_number() / 16 % kLineOperands]);
}
#define right_fragment left_fragment

TN_INLINE void multiply(Sums& sums, const Operand& left, const Operand& right) {
#if FACTOR == FACTOR_F16
  sums = WMMA(f32_16x16x16_f16)(left, right, sums);
#elif FACTOR == FACTOR_BF16
  sums = WMMA(f32_16x16x16_bf16)(left, right, sums);
#else
  sums = WMMA(i32_16x16x16_iu8)(true, left, true, right, sums, false);
#endif
}
