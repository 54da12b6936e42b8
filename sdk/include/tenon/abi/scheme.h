/* Quantization schemes.
 *
 * A quantized tensor has the element type F32: its shape and strides count decoded values. The
 * value at offset e (the sum of index times stride) is number e % block of block e / block. Block b
 * starts at byte b * block_bytes of the values, and its scale is element b of the scales. Strides
 * are never negative. One axis has stride 1, usually the last, and the other strides are multiples
 * of `block`: a row that ends inside a block is padded to the block's end.
 */
#ifndef TENON_ABI_SCHEME_H
#define TENON_ABI_SCHEME_H

#include "tenon/abi/ir.h"

typedef uint32_t TenonFormat;
enum {
  /* Codes of `value_type`, from the low bits of each byte up; integers are two's complement. A
   * value is (code * scale) * tensor scale, where an absent scale is 1. */
  TENON_FORMAT_SCALED = 1,
  /* GGUF's blocks, which hold their own scales. */
  TENON_FORMAT_Q4_0 = 2,
  TENON_FORMAT_Q4_1 = 3,
  TENON_FORMAT_Q5_0 = 4,
  TENON_FORMAT_Q5_1 = 5,
  TENON_FORMAT_Q8_0 = 6,
  TENON_FORMAT_Q2_K = 7,
  TENON_FORMAT_Q3_K = 8,
  TENON_FORMAT_Q4_K = 9,
  TENON_FORMAT_Q5_K = 10,
  TENON_FORMAT_Q6_K = 11,
  TENON_FORMAT_IQ4_NL = 12,
  TENON_FORMAT_IQ4_XS = 13,
  TENON_FORMAT_MXFP4 = 14,
  /* From ABI 1.1. Where a format has a codebook, its decoder's table holds the entries in order,
   * with a signed byte for each value. */
  TENON_FORMAT_IQ3_S = 15,
  TENON_FORMAT_IQ3_XXS = 16,
  TENON_FORMAT_IQ2_S = 17,
  TENON_FORMAT_IQ2_XS = 18,
  TENON_FORMAT_IQ2_XXS = 19,
  TENON_FORMAT_IQ1_S = 20,
  TENON_FORMAT_IQ1_M = 21,
  TENON_FORMAT_TQ2_0 = 22,
  TENON_FORMAT_Q2_0 = 23,
  TENON_FORMAT_Q1_0 = 24,
  TENON_FORMAT_NVFP4 = 25,
};

/* SCALED, Q8_0 (symmetric I8, f16 scale) and Q4_0 (full-range I4, f16 scale) can be written. Every
 * device writes the same bytes, by these steps in IEEE f32 arithmetic:
 *
 *  1. The peak of a set of values is the finite one of greatest magnitude, the positive one on a
 *     tie, and 0 if there is none.
 *  2. `top` is the largest code (127, 7, 1, 448, 57344, 6). The ideal scale of a set is
 *     |peak| / top; or peak / -(top + 1) for full-range integers whose scale is not E8M0.
 *  3. A tensor scale with no block scales is the tensor's ideal scale. Over block scales it is
 *     |peak of the tensor| / top, divided by 448 if they are E4M3. A block's scale is its ideal
 *     scale, divided by the stored tensor scale if there is one (0 if that is 0).
 *  4. A scale rounds to its type to nearest even, and saturates; a zero is stored as +0. An E8M0
 *     scale rounds up, to at least 2^-127.
 *  5. step = scale * tensor scale, as stored. The code is value / step, rounded to nearest even and
 *     saturated (at -top if symmetric). It is +0 for NaN, for padding and where step is 0.
 */
typedef struct TenonScheme {
  uint32_t size;
  TenonFormat format;
  TenonType value_type;        /* SCALED: I8, I4, I2, F8_E4M3, F8_E5M2 or F4_E2M1 */
  uint32_t symmetric;          /* SCALED integers: the lowest code is never written */
  TenonType scale_type;        /* F32, F16, BF16, E8M0, F8_E4M3, or NONE for no block scales */
  TenonType tensor_scale_type; /* the same; a scheme with both scales has two levels */
  int64_t block;               /* values in a block: a row's length gives a scale per row */
  int64_t block_bytes;
  /* Gives one F32 from input 0 (I32, the value's number in its block), input 1 (F32, the block's
   * scale) and input 2 (F32, the tensor scale). With it a plugin can read a format that it does not
   * know. Always set in a request. */
  const TenonExpression* decoder;
} TenonScheme;

#endif
