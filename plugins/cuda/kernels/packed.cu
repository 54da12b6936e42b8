// The packed layouts of quantized weights [n, k]. The formats are in the files packed_*.cu.
//
// A *strip* is 8 rows, and a *step* is 64 columns of it. Lane 4g + t of a warp owns the 16 values
// from 16t of row g: they share a scale in every format, and decode straight into the f16 pairs
// that a tensor core takes. A strip is a run of *units* of one or four steps, and strips follow
// each other. After the last come the *row words*, one for each row.
//
// A format has:
//   kUnitSteps, kUnitBytes, and kChunkSteps: the steps that a matmul copies at once
//   pack      writes a lane's part of a step, and returns a bound on its values' magnitude
//   row_word  from the greatest such bound in a row
//   halves    a lane's values, divided by `factor` of the row word, as 8 pairs of f16
//   value     number i of a lane's values, to the bit
// One whose codes are integers has a kZero of 0 or more, and for a one-row matmul also:
//   codes     a lane's codes as the bits of f16, which makes them 2^24 times too small; with
//             kRaisesOddPairs, every second pair is 16 times larger than that
//   line      a pair: the slope that takes code - kZero to what `halves` gives, and with kHasOffset
//             what is added to that

using Bytes = const unsigned char*;

/// One row in its plain layout.
struct PlainRow {
  Bytes data;
  Bytes scales;
  float scale;  // the row's own, or the tensor's
};

template <class Word>
TN_INLINE Word field(Bytes place, int number) {
  return ((const Word*)place)[number];
}

template <class Word>
TN_INLINE void set_field(unsigned char* place, int number, Word word) {
  ((Word*)place)[number] = word;
}

TN_INLINE unsigned subtract_pairs(unsigned x, unsigned y) {
  asm("sub.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  return x;
}

TN_INLINE unsigned multiply_pairs(unsigned x, unsigned y) {
  asm("mul.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  return x;
}

TN_INLINE unsigned multiply_add_pairs(unsigned x, unsigned y, unsigned z) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(x) : "r"(y), "r"(z));
  return x;
}

TN_INLINE constexpr unsigned twice(unsigned half) { return half * 0x10001u; }

TN_INLINE unsigned low_twice(unsigned pair) {
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low}; }" : "+r"(pair));
  return pair;
}

TN_INLINE unsigned high_twice(unsigned pair) {
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high}; }" : "+r"(pair));
  return pair;
}

/// (bits & mask) | rest, in one instruction.
TN_INLINE unsigned insert(unsigned bits, unsigned mask, unsigned rest) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(rest));
  return bits;
}

// An integer in the low bits of the f16 1024 adds itself to it; so does one 4 bits up in 64.
constexpr unsigned kHalf1024 = 0x6400;
constexpr unsigned kHalf64 = 0x5400;

/// A lane's 16 codes of 4 bits. In each word, neighbours lie 16 bits apart.
struct alignas(8) Nibbles {
  unsigned words[2];

  TN_INLINE int shift(int i) { return i % 8 / 2 * 4 + i % 2 * 16; }

  template <class Code>
  TN_INLINE Nibbles of(Code code) {
    Nibbles nibbles{};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      nibbles.words[i / 8] |= (code(i) & 15u) << shift(i);
    }
    return nibbles;
  }

  __device__ int code(int i) const { return (i < 8 ? words[0] : words[1]) >> shift(i) & 15; }

  __device__ __forceinline__ void codes(unsigned (&pairs)[8]) const {
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      pairs[j] = words[j / 4] >> (j % 4 / 2 * 8) & twice(j % 2 == 0 ? 0x0f : 0xf0);
    }
  }

  /// Codes 2j and 2j + 1, less `zero`.
  __device__ __forceinline__ unsigned pair(int j, int zero) const {
    const unsigned bits = words[j / 4] >> (j % 4 / 2 * 8);
    return j % 2 == 0 ? subtract_pairs(insert(bits, twice(0x0f), twice(kHalf1024)),
                                       twice(kHalf1024 + zero))
                      : subtract_pairs(insert(bits, twice(0xf0), twice(kHalf64)),
                                       twice(kHalf64 + zero * 16));
  }
};

/// A lane's 16 fields of kBits (1 or 2) that extend its Nibbles. Neighbours lie 16 bits apart.
template <int kBits>
struct HighBits {
  static constexpr unsigned kMask = (1 << kBits) - 1;

  TN_INLINE int shift(int i) { return i / 2 * kBits + i % 2 * 16; }

  template <class Field>
  TN_INLINE unsigned of(Field bits) {
    unsigned word = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      word |= (bits(i) & kMask) << shift(i);
    }
    return word;
  }

  TN_INLINE int code(const Nibbles& low, unsigned word, int i) {
    return low.code(i) | (word >> shift(i) & kMask) << 4;
  }

  /// Codes 2j and 2j + 1 in the low bits of the f16 `base`.
  TN_INLINE unsigned bits(const Nibbles& low, unsigned word, int j, unsigned base) {
    const unsigned moved = j * kBits < 4 ? word << (4 - j * kBits) : word >> (j * kBits - 4);
    const unsigned high = insert(moved, twice(kMask << 4), twice(base));
    return insert(low.words[j / 4] >> (j % 4 * 4), twice(0x0f), high);
  }

  /// The same codes, less `zero`.
  TN_INLINE unsigned pair(const Nibbles& low, unsigned word, int j, int zero) {
    return subtract_pairs(bits(low, word, j, kHalf1024), twice(kHalf1024 + zero));
  }

  TN_INLINE void codes(const Nibbles& low, unsigned word, unsigned (&pairs)[8]) {
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      pairs[j] = bits(low, word, j, 0);
    }
  }
};

/// A lane's 16 codes of 8 bits.
struct alignas(16) Octets {
  unsigned words[4];

  TN_INLINE Octets of(Bytes codes, unsigned flipped) {
    Octets octets;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      octets.words[i] = load_bytes(codes + 4 * i, 4) ^ flipped * 0x01010101u;
    }
    return octets;
  }

  /// Codes 2j and 2j + 1, less 128.
  __device__ __forceinline__ unsigned pair(int j) const {
    const unsigned biased = __byte_perm(words[j / 2], kHalf1024, j % 2 == 0 ? 0x5150 : 0x5352);
    return subtract_pairs(biased, twice(kHalf1024 + 128));
  }
};

/// The row word of formats with f16 scales: a power of two that keeps every value within f16, as a
/// pair of f16. It is 1 for any ordinary weights.
struct ShrunkRow {
  static constexpr bool kRaisesOddPairs = false;
  static constexpr bool kHasOffset = false;
  TN_INLINE unsigned row_word(const PlainRow&, float bound) {
    const int excess = max((int)(tn_to_bits(bound) >> 23) - 127 - 14, 0);
    return twice((15 - excess) << 10);
  }
  TN_INLINE float factor(unsigned word) { return tn_from_bits((127 + 15 - (word >> 26)) << 23); }
};

/// The row word of formats that have a scale for each row or for the tensor: that scale.
struct ScaledRow {
  static constexpr int kZero = -1;
  TN_INLINE unsigned row_word(const PlainRow& row, float) { return tn_to_bits(row.scale); }
  TN_INLINE float factor(unsigned word) { return tn_from_bits(word); }
};

template <class Format>
TN_INLINE long long strip_bytes(int depth) {
  return (long long)(depth / (64 * Format::kUnitSteps)) * Format::kUnitBytes;
}

template <class Format>
TN_INLINE long long row_words(long long address, int rows, int depth) {
  return address + divide_up(rows, 8) * strip_bytes<Format>(depth);
}

/// kCount values from a column that is a multiple of kCount, which divides 16.
template <class Format, int kCount>
TN_INLINE void load_packed(long long address, int rows, int depth, int row, int column,
                           float* values) {
  const int step = column / 64;
  const Bytes unit = global<unsigned char>(address + row / 8 * strip_bytes<Format>(depth)) +
                     step / Format::kUnitSteps * Format::kUnitBytes;
  const unsigned word = global<unsigned>(row_words<Format>(address, rows, depth))[row];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    values[i] = Format::value(unit, step % Format::kUnitSteps, row % 8 * 4 + column % 64 / 16, word,
                              (column & (16 - kCount)) + i);
  }
}
