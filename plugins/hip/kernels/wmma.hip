// Fragments on RDNA 3's matrix instructions, in planes of 32.
//
// Lane l gives all 16 terms of line l % 16 of each side, so the two halves of a plane give the
// same. It gets column l % 16 of every second row from l / 16.
#include "factors.hip"

constexpr int kFragmentVectors = kPieceVectors;
typedef Sum Sums __attribute__((vector_size(32)));

#if FACTOR == FACTOR_F16
typedef _Float16 Operand __attribute__((vector_size(32)));
#elif FACTOR == FACTOR_BF16
typedef short Operand __attribute__((vector_size(32)));
#else
typedef int Operand __attribute__((vector_size(16)));
#endif
typedef Operand LeftFragment;
typedef Operand RightFragment;

TN_INLINE int sum_row(int i) { return 2 * i + lane_number() / 16; }
TN_INLINE int sum_column(int) { return lane_number() % 16; }

TN_INLINE Operand left_fragment(const Vector* lines, int pitch) {
  return same_bits<Operand>(*(const Piece*)(lines + lane_number() % 16 * pitch));
}
#define right_fragment left_fragment

TN_INLINE void multiply(Sums& sums, const Operand& left, const Operand& right) {
#if FACTOR == FACTOR_F16
  sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(left, right, sums);
#elif FACTOR == FACTOR_BF16
  sums = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(left, right, sums);
#else
  sums = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, left, true, right, sums, false);
#endif
}
