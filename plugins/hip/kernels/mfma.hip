// Fragments on CDNA's matrix cores, in wavefronts of 64.
//
// Lane l gives the instruction terms of line l % 16 of each side, and gets column l % 16 of the
// four rows from l / 16 * 4. A sum does not care which terms meet in which instruction, so the lane
// loads vector l / 16 of its line whole, and feeds it to several.
#include "factors.hip"

constexpr int kFragmentVectors = 4;
typedef Sum Sums __attribute__((vector_size(16)));
typedef Vector LeftFragment;
typedef Vector RightFragment;

TN_INLINE int sum_row(int i) { return lane_number() / 16 * 4 + i; }
TN_INLINE int sum_column(int) { return lane_number() % 16; }

TN_INLINE Vector left_fragment(const Vector* lines, int pitch) {
  return lines[lane_number() % 16 * pitch + lane_number() / 16];
}
#define right_fragment left_fragment

#if FACTOR == FACTOR_F32
typedef float Operand;
#define MFMA __builtin_amdgcn_mfma_f32_16x16x4f32
#elif FACTOR == FACTOR_F16
typedef _Float16 Operand __attribute__((vector_size(8)));
#define MFMA __builtin_amdgcn_mfma_f32_16x16x16f16
#elif FACTOR == FACTOR_BF16
typedef short Operand __attribute__((vector_size(8)));
#define MFMA __builtin_amdgcn_mfma_f32_16x16x16bf16_1k
#elif defined(__gfx908__) || defined(__gfx90a__)
typedef int Operand;
#define MFMA __builtin_amdgcn_mfma_i32_16x16x16i8
#else
typedef long Operand;
#define MFMA __builtin_amdgcn_mfma_i32_16x16x32_i8
#endif

TN_INLINE void multiply(Sums& sums, const Vector& left, const Vector& right) {
  constexpr int kOperands = sizeof(Vector) / sizeof(Operand);
  struct Operands {
    Operand of[kOperands];
  };
  FOR(i, kOperands) {
    sums = MFMA(same_bits<Operands>(left).of[i], same_bits<Operands>(right).of[i], sums, 0, 0, 0);
  }
}
