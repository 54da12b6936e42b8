// The forms in which tiles hold their factors. FACTOR is one of these:
#define FACTOR_F32 0
#define FACTOR_F16 1
#define FACTOR_BF16 2
#define FACTOR_I8 3
#define FACTOR_CODES 4  // 16 signed bytes, and then a vector that starts with two floats for them

// A wavefront multiplies *fragments*: 16 lines of left factors by 16 lines of right ones, where a
// line is a row of vectors in LDS. Each of mfma.hip, wmma.hip and dots.hip defines:
//
//   kFragmentVectors                         of each line, that one product takes
//   Sums                                     a lane's kLaneSums of the 256 sums, by [i]
//   sum_row(i), sum_column(i)                the left and the right line of each
//   left_fragment(lines, pitch), and right_fragment, of the types LeftFragment and RightFragment
//   multiply(sums, left, right)              which adds to the sums
constexpr int kLaneSums = 256 / WAVE_SIZE;

#if FACTOR == FACTOR_I8
typedef int Sum;
#else
typedef float Sum;
#endif

constexpr int kWordTerms = FACTOR == FACTOR_F32 ? 1 : FACTOR == FACTOR_I8 ? 4 : 2;
constexpr int kPieceVectors = 4 / kWordTerms;

// 16 neighbouring terms.
struct Piece {
  Vector vectors[kPieceVectors];
};

TN_INLINE tn_uint word_of(const Sum* terms) {
  tn_uint word = 0;
  FOR(i, kWordTerms) {
    const tn_uint bits = FACTOR == FACTOR_F32    ? tn_to_bits(terms[i])
                         : FACTOR == FACTOR_F16  ? tn_narrow_f16(terms[i])
                         : FACTOR == FACTOR_BF16 ? tn_narrow_bf16(terms[i])
                                                 : (tn_uint)(int)terms[i] & 0xffu;
    word |= bits << 32 / kWordTerms * i;
  }
  return word;
}

TN_INLINE Vector vector_of(const Sum* terms) {
  Vector vector;
  FOR(i, 4) { vector.words[i] = word_of(terms + kWordTerms * i); }
  return vector;
}

TN_INLINE Piece piece_of(const Sum* terms) {
  Piece piece;
  FOR(i, kPieceVectors) { piece.vectors[i] = vector_of(terms + 4 * kWordTerms * i); }
  return piece;
}

#if FACTOR == FACTOR_CODES
// On the left the floats are a step and the sum of the values; on the right, as in Codes.
TN_INLINE Piece piece_of(Vector bytes, float first, float second) {
  return {{bytes, {{tn_to_bits(first), tn_to_bits(second), 0, 0}}}};
}
#endif

// A row of f16 factors is scaled by a power of two that brings its finite peak just below 2^15.
TN_INLINE float with_finite_peak(float peak, float value) {
  return fabsf(value) < -TN_MINUS_INFINITY ? fmaxf(peak, fabsf(value)) : peak;
}
TN_INLINE int excess_exponent(float peak) { return (int)(tn_to_bits(peak) >> 23) - 127 - 14; }
