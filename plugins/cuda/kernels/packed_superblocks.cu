// The packed layouts of GGUF's blocks of 256 values. packed.cu states what a format has.

/// Q4_K, and with kFifthBit Q5_K. A unit: the Nibbles of four steps; a Header for each row; then
/// for Q5_K two words for each lane, whose bytes alternate between two steps' HighBits.
template <bool kFifthBit>
struct WithMinimum : ShrunkRow {
  static constexpr int kUnitSteps = 4, kUnitBytes = kFifthBit ? 1408 : 1152, kChunkSteps = 4;
  static constexpr int kHeaders = 1024, kFifthBits = 1152, kZero = 0;
  static constexpr bool kRaisesOddPairs = !kFifthBit, kHasOffset = true;

  /// Byte s of a word is for step s. `scales` has a word for each half of a step: 6 bits of scale
  /// under the top 2 bits of the minimum. `minimums` has the low 4 bits of both halves.
  struct alignas(16) Header {
    unsigned factors;
    unsigned scales[2];
    unsigned minimums;

    /// The scale in the low 16 bits, and the minimum in the high ones.
    __device__ __forceinline__ unsigned integers(int step, int half) const {
      const unsigned own = half == 0 ? scales[0] : scales[1];
      const unsigned minimum = insert(minimums >> (4 * half), 0x0f0f0f0f, own >> 2 & 0x30303030);
      return __byte_perm(own, minimum, step * 0x0101 + 0x0400) & twice(0x3f);
    }
  };

  TN_INLINE Header header_of(Bytes block) {
    Header header{load_bytes(block, 4)};
#pragma unroll
    for (int group = 0; group < 8; ++group) {
      const Bytes own = block + 4 + group % 4;
      const unsigned scale = group < 4 ? own[0] & 63 : (own[8] & 15) | own[0] >> 6 << 4;
      const unsigned minimum = group < 4 ? own[4] & 63 : own[8] >> 4 | own[4] >> 6 << 4;
      header.scales[group % 2] |= (scale | minimum >> 4 << 6) << (group / 2 * 8);
      header.minimums |= (minimum & 15) << (group * 4);
    }
    return header;
  }

  TN_INLINE float pack(const PlainRow& row, int step, int lane, unsigned char* unit) {
    const Bytes block = row.data + step / 4 * (kUnitBytes / 8);
    const int half = lane % 4 / 2;
    const Bytes codes = block + (kFifthBit ? 48 : 16) + step % 4 * 32 + lane % 2 * 16;
    set_field(unit, step % 4 * 32 + lane, Nibbles::of([&](int i) { return codes[i] >> 4 * half; }));
    if constexpr (kFifthBit) {
      const Bytes fifth = block + 16 + lane % 2 * 16;
      const unsigned bits =
          HighBits<1>::of([&](int i) { return fifth[i] >> (step % 4 * 2 + half); });
      unsigned char* place = unit + kFifthBits + lane * 8 + step % 4 / 2 * 4 + step % 2;
      place[0] = bits;
      place[2] = bits >> 16;
    }
    const Header header = header_of(block);
    if (step % 4 == 0 && lane % 4 == 0) {
      set_field(unit + kHeaders, lane / 4, header);
    }
    return fabsf(F16::widen(header.factors)) * 63 * (kFifthBit ? 31 : 15) +
           fabsf(F16::widen(header.factors >> 16)) * 63;
  }

  TN_INLINE unsigned fifth_bits(Bytes unit, int step, int lane) {
    return field<unsigned>(unit + kFifthBits, lane * 2 + step / 2) >> (step % 2 * 8);
  }

  TN_INLINE void codes(Bytes unit, int step, int lane, unsigned (&pairs)[8]) {
    const Nibbles low = field<Nibbles>(unit, step * 32 + lane);
    if constexpr (kFifthBit) {
      HighBits<1>::codes(low, fifth_bits(unit, step, lane), pairs);
    } else {
      low.codes(pairs);
    }
  }

  TN_INLINE unsigned line(Bytes unit, int step, int lane, unsigned word) {
    const Header header = field<Header>(unit + kHeaders, lane / 4);
    const unsigned integers =
        subtract_pairs(header.integers(step, lane % 4 / 2) | twice(kHalf1024), twice(kHalf1024));
    return multiply_pairs(integers, multiply_pairs(header.factors ^ 0x80000000u, word));
  }

  TN_INLINE void halves(Bytes unit, int step, int lane, unsigned word, unsigned (&pairs)[8]) {
    const Nibbles codes = field<Nibbles>(unit, step * 32 + lane);
    const unsigned terms = line(unit, step, lane, word);
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const unsigned pair = kFifthBit ? HighBits<1>::pair(codes, fifth_bits(unit, step, lane), j, 0)
                                      : codes.pair(j, 0);
      pairs[j] = multiply_add_pairs(pair, low_twice(terms), high_twice(terms));
    }
  }

  TN_INLINE float value(Bytes unit, int step, int lane, unsigned, int i) {
    const Header header = field<Header>(unit + kHeaders, lane / 4);
    const unsigned integers = header.integers(step, lane % 4 / 2);
    const int code = HighBits<1>::code(field<Nibbles>(unit, step * 32 + lane),
                                       kFifthBit ? fifth_bits(unit, step, lane) : 0, i);
    return F16::widen(header.factors) * (integers & 63) * code -
           F16::widen(header.factors >> 16) * (integers >> 16);
  }
};

using Q4_K = WithMinimum<false>;
using Q5_K = WithMinimum<true>;

/// A unit: the Nibbles of four steps; their HighBits; a word for each lane, whose byte s is its
/// scale in step s, raised by 128; and an f16 factor for each row.
struct Q6_K : ShrunkRow {
  static constexpr int kUnitSteps = 4, kUnitBytes = 1680, kChunkSteps = 4;
  static constexpr int kHighBits = 1024, kScales = 1536, kFactors = 1664, kZero = 32;

  TN_INLINE float pack(const PlainRow& row, int step, int lane, unsigned char* unit) {
    const Bytes block = row.data + step / 4 * 210;
    const int first = step % 4 * 64 + lane % 4 * 16;
    const Bytes low = block + first / 128 * 64 + first % 64;
    const Bytes high = block + 128 + first / 128 * 32 + first % 32;
    set_field(unit, step % 4 * 32 + lane,
              Nibbles::of([&](int i) { return low[i] >> (first % 128 / 64 * 4); }));
    set_field(unit + kHighBits, step % 4 * 32 + lane,
              HighBits<2>::of([&](int i) { return high[i] >> (first % 128 / 32 * 2); }));
    unit[kScales + lane * 4 + step % 4] = block[192 + first / 16] ^ 0x80;
    const unsigned short factor = load_bytes(block + 208, 2);
    if (first == 0) {
      set_field(unit + kFactors, lane / 4, factor);
    }
    return fabsf(F16::widen(factor)) * 128 * 32;
  }

  TN_INLINE void codes(Bytes unit, int step, int lane, unsigned (&pairs)[8]) {
    const Nibbles low = field<Nibbles>(unit, step * 32 + lane);
    HighBits<2>::codes(low, field<unsigned>(unit + kHighBits, step * 32 + lane), pairs);
  }

  TN_INLINE unsigned line(Bytes unit, int step, int lane, unsigned word) {
    const unsigned biased =
        __byte_perm(field<unsigned>(unit + kScales, lane), kHalf1024, 0x5050 + step * 0x0101);
    const unsigned factor = multiply_pairs(field<unsigned short>(unit + kFactors, lane / 4), word);
    return multiply_pairs(subtract_pairs(biased, twice(kHalf1024 + 128)), low_twice(factor));
  }

  TN_INLINE void halves(Bytes unit, int step, int lane, unsigned word, unsigned (&pairs)[8]) {
    const Nibbles low = field<Nibbles>(unit, step * 32 + lane);
    const unsigned high = field<unsigned>(unit + kHighBits, step * 32 + lane);
    const unsigned scale = line(unit, step, lane, word);
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      pairs[j] = multiply_pairs(HighBits<2>::pair(low, high, j, 32), scale);
    }
  }

  TN_INLINE float value(Bytes unit, int step, int lane, unsigned, int i) {
    const int code = HighBits<2>::code(field<Nibbles>(unit, step * 32 + lane),
                                       field<unsigned>(unit + kHighBits, step * 32 + lane), i);
    return F16::widen(field<unsigned short>(unit + kFactors, lane / 4)) *
           (unit[kScales + lane * 4 + step] - 128) * (code - 32);
  }
};
