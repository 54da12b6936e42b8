// The packed layouts of GGUF's blocks of 32 values. packed.cu states what a format has.

/// A unit: each lane's Nibbles; for each two lanes an f16 scale, and with kOffset an f16 offset;
/// and with kFifthBit the two bytes of each lane's HighBits.
template <bool kFifthBit, bool kOffset>
struct NibbleBlocks : ShrunkRow {
  static constexpr int kLineBytes = kOffset ? 4 : 2;
  static constexpr int kBlockBytes = kLineBytes + (kFifthBit ? 4 : 0) + 16;
  static constexpr int kUnitSteps = 1, kUnitBytes = 16 * kBlockBytes, kChunkSteps = 4;
  static constexpr int kLines = 256, kFifthBits = kLines + 16 * kLineBytes;
  static constexpr int kZero = kOffset ? 0 : kFifthBit ? 16 : 8;
  static constexpr bool kRaisesOddPairs = !kFifthBit, kHasOffset = kOffset;

  TN_INLINE float pack(const PlainRow& row, int step, int lane, unsigned char* unit) {
    const Bytes block = row.data + (step * 2 + lane % 4 / 2) * kBlockBytes;
    const Bytes low = block + kBlockBytes - 16;
    set_field(unit, lane, Nibbles::of([&](int i) { return low[i] >> (lane % 2 * 4); }));
    if constexpr (kFifthBit) {
      const unsigned plain = load_bytes(block + kLineBytes + lane % 2 * 2, 2);
      const unsigned bits = HighBits<1>::of([&](int i) { return plain >> i; });
      set_field<unsigned short>(unit + kFifthBits, lane, bits | bits >> 8);
    }
    const unsigned stored = load_bytes(block, kLineBytes);
    if (lane % 2 < kLineBytes / 2) {
      set_field<unsigned short>(unit + kLines + lane / 2 * kLineBytes, lane % 2,
                                stored >> (lane % 2 * 16));
    }
    return fabsf(F16::widen(stored)) * (kOffset ? 31 : kZero) + fabsf(F16::widen(stored >> 16));
  }

  TN_INLINE unsigned stored_line(Bytes unit, int lane) {
    return kOffset ? field<unsigned>(unit + kLines, lane / 2)
                   : field<unsigned short>(unit + kLines, lane / 2);
  }

  TN_INLINE unsigned fifth_bits(Bytes unit, int lane) {
    return kFifthBit ? __byte_perm(field<unsigned short>(unit + kFifthBits, lane), 0, 0x4140) : 0;
  }

  TN_INLINE void codes(Bytes unit, int, int lane, unsigned (&pairs)[8]) {
    const Nibbles low = field<Nibbles>(unit, lane);
    if constexpr (kFifthBit) {
      HighBits<1>::codes(low, fifth_bits(unit, lane), pairs);
    } else {
      low.codes(pairs);
    }
  }

  TN_INLINE unsigned line(Bytes unit, int, int lane, unsigned word) {
    return multiply_pairs(stored_line(unit, lane), word);
  }

  TN_INLINE void halves(Bytes unit, int, int lane, unsigned word, unsigned (&pairs)[8]) {
    const Nibbles low = field<Nibbles>(unit, lane);
    const unsigned terms = line(unit, 0, lane, word);
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const unsigned pair =
          kFifthBit ? HighBits<1>::pair(low, fifth_bits(unit, lane), j, kZero) : low.pair(j, kZero);
      pairs[j] = kOffset ? multiply_add_pairs(pair, low_twice(terms), high_twice(terms))
                         : multiply_pairs(pair, low_twice(terms));
    }
  }

  TN_INLINE float value(Bytes unit, int, int lane, unsigned, int i) {
    const int code = HighBits<1>::code(field<Nibbles>(unit, lane), fifth_bits(unit, lane), i);
    const float scaled = F16::widen(stored_line(unit, lane)) * (code - kZero);
    return kOffset ? scaled + F16::widen(stored_line(unit, lane) >> 16) : scaled;
  }
};

using Q4_0 = NibbleBlocks<false, false>;
using Q4_1 = NibbleBlocks<false, true>;
using Q5_0 = NibbleBlocks<true, false>;
using Q5_1 = NibbleBlocks<true, true>;

/// A unit: each lane's Octets, raised by 128, then an f16 scale for each two lanes.
struct Q8_0 : ShrunkRow {
  static constexpr int kUnitSteps = 1, kUnitBytes = 544, kChunkSteps = 2, kScales = 512,
                       kZero = 128;

  TN_INLINE void codes(Bytes unit, int, int lane, unsigned (&pairs)[8]) {
    const Octets octets = field<Octets>(unit, lane);
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      pairs[j] = __byte_perm(octets.words[j / 2], 0, j % 2 == 0 ? 0x4140 : 0x4342);
    }
  }

  TN_INLINE unsigned line(Bytes unit, int, int lane, unsigned word) {
    return multiply_pairs(field<unsigned short>(unit + kScales, lane / 2), word);
  }

  TN_INLINE float pack(const PlainRow& row, int step, int lane, unsigned char* unit) {
    const Bytes block = row.data + (step * 2 + lane % 4 / 2) * 34;
    set_field(unit, lane, Octets::of(block + 2 + lane % 2 * 16, 0x80));
    const unsigned short scale = load_bytes(block, 2);
    if (lane % 2 == 0) {
      set_field(unit + kScales, lane / 2, scale);
    }
    return fabsf(F16::widen(scale)) * 128;
  }

  TN_INLINE void halves(Bytes unit, int, int lane, unsigned word, unsigned (&pairs)[8]) {
    const Octets codes = field<Octets>(unit, lane);
    const unsigned scale = low_twice(line(unit, 0, lane, word));
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      pairs[j] = multiply_pairs(codes.pair(j), scale);
    }
  }

  TN_INLINE float value(Bytes unit, int, int lane, unsigned, int i) {
    return F16::widen(field<unsigned short>(unit + kScales, lane / 2)) *
           (unit[lane * 16 + i] - 128);
  }
};
