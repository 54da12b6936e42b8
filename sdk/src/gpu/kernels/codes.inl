// clang-format off
// Weights as gpu/weights.hpp reads them.

// Where a row of weights starts. Its sums are yet to be multiplied by `factor`.
TN_STRUCT(WeightRow) {
  int reader;  // tells apart the rows of a kernel that has several readers
  tn_address wide;
  tn_address rest;
  tn_address table;
  float factor;
};

// What is loaded for a piece. A compiler drops the words that its format does not use.
TN_STRUCT(PieceWords) { tn_uint words[16]; };

TN_INLINE PieceWords tn_no_words() {
  PieceWords none;
  TN_UNROLL for (int i = 0; i < 16; ++i) { none.words[i] = 0u; }
  return none;
}

// A run of weights. Integer codes have a byte each, and a weight is scale * (code - zero) + minimum.
// Floats are as they were stored, and a weight is scale times its float.
TN_STRUCT(Codes) {
  tn_uint words[4];
  bool is_signed;
  int zero;
  int top;  // the greatest magnitude of code - zero
  float scale;
  float minimum;
};

#define TN_EACH_BYTE(value) (TN_CAST(tn_uint, value) * 0x01010101u)

// Element `number` of an array that no kernel in flight writes. A plugin may have a faster way.
#ifndef tn_fetch
#define tn_fetch(access, bytes, array, number) tn_load_##access((array) + TN_CAST(tn_long, number) * (bytes))
#endif

// Four integer codes as unsigned bytes, which lie tn_bias(codes) too high.
#define tn_unsigned_quad(codes, quad) (codes.words[quad] ^ TN_EACH_BYTE(codes.is_signed ? 128 : 0))
TN_INLINE int tn_bias(Codes codes) { return codes.is_signed ? 128 : codes.zero; }

// A byte in the low bits of 2^23 counts on from there, which spares a slow conversion.
#define tn_integer_code(byte, codes) (tn_from_bits(0x4b000000u | (byte)) - TN_CAST(float, 0x800000 + tn_bias(codes)))

// The 16 weights of a run, where `level` is an expression of `byte`.
#define TN_EXPAND(codes, level, values)                                         \
  TN_UNROLL for (int i = 0; i < 16; ++i) {                                      \
    const tn_uint byte = (tn_unsigned_quad(codes, i / 4) >> (8 * (i % 4))) & 255u; \
    values[i] = codes.scale * (level) + codes.minimum;                          \
  }

// The same in two steps, for a kernel that scales sums instead of weights.
TN_STRUCT(Affine) {
  float scale;
  float minimum;
};

#define TN_LEVELS(codes, level, levels)                                            \
  TN_UNROLL for (int i = 0; i < 16; ++i) {                                         \
    const tn_uint byte = (tn_unsigned_quad(codes, i / 4) >> (8 * (i % 4))) & 255u; \
    levels[i] = (level);                                                           \
  }
