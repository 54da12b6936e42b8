// Tensor cores: a sub-group of 32 work-items multiplies 16 rows by 8 columns over 32 terms. The
// factors are bf16 if BF16_FACTORS, or else f16, and a row of either side is four vectors in local
// memory.
//
// Work-item u has the sums of columns 2 (u % 4) and the next, in rows u / 4 and u / 4 + 8. A
// fragment is its share of 8 rows. The order of terms does not matter to a sum, so the work-item
// takes vector u % 4 of row u / 4 as it lies, in one load, and gives half of it to each of two
// instructions.
#if BF16_FACTORS
#define FACTOR_NAME "bf16"
#define narrow_factor tn_narrow_bf16
#define widen_factor tn_widen_bf16
#else
#define FACTOR_NAME "f16"
#define narrow_factor tn_narrow_f16
#define widen_factor tn_widen_f16
#endif

#ifdef TN_PTX_MATRICES

typedef uint4 Fragment;

TN_INLINE Fragment load_fragment(local uint4* rows) { return rows[local_id() % 32]; }

TN_INLINE uint pair_of_factors(float low, float high) {
  uint pair;
  __asm__("cvt.rn." FACTOR_NAME "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

TN_INLINE void multiply_16_terms(float sums[4], uint2 upper, uint2 lower, uint2 right) {
  __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32." FACTOR_NAME "." FACTOR_NAME
                   ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                   : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                   : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(right.x),
                     "r"(right.y));
}

TN_INLINE void multiply_fragments(float sums[4], Fragment upper, Fragment lower, Fragment right) {
  multiply_16_terms(sums, upper.xy, lower.xy, right.xy);
  multiply_16_terms(sums, upper.zw, lower.zw, right.zw);
}

#else

// The same results by plain loops, which lets a device without tensor cores test their kernels.
typedef local ushort* Fragment;

TN_INLINE Fragment load_fragment(local uint4* rows) { return (local ushort*)rows; }

TN_INLINE uint pair_of_factors(float low, float high) {
  return narrow_factor(low) | (narrow_factor(high) << 16);
}

static __attribute__((noinline)) float row_product(local ushort* left, local ushort* right) {
  float sum = 0.0f;
  for (int k = 0; k < 32; ++k) {
    sum += widen_factor(left[k]) * widen_factor(right[k]);
  }
  return sum;
}

TN_INLINE void multiply_fragments(float sums[4], Fragment upper, Fragment lower, Fragment right) {
  const int lane = local_id() % 32;
  FOR_EACH(i, 4) {
    sums[i] +=
        row_product((i < 2 ? upper : lower) + lane / 4 * 32, right + (lane % 4 * 2 + i % 2) * 32);
  }
}

#endif

TN_INLINE uint4 eight_factors(const float values[8]) {
  return (uint4)(pair_of_factors(values[0], values[1]), pair_of_factors(values[2], values[3]),
                 pair_of_factors(values[4], values[5]), pair_of_factors(values[6], values[7]));
}
