// The packed layouts of scaled schemes. packed.cu states what a format has.

/// A unit: each lane's Octets of Code. Integers are raised by 128.
template <class Code>
struct RowBytes : ScaledRow {
  static constexpr int kUnitSteps = 1, kUnitBytes = 512, kChunkSteps = 2;
  static constexpr unsigned kFlipped = kSame<Code, I8> ? 0x80 : 0;

  TN_INLINE float pack(const PlainRow& row, int step, int lane, unsigned char* unit) {
    set_field(unit, lane, Octets::of(row.data + step * 64 + lane % 4 * 16, kFlipped));
    return 0;
  }

  TN_INLINE unsigned pair(const Octets& codes, int j) {
    if constexpr (kSame<Code, I8>) {
      return codes.pair(j);
    }
    // An E5M2 is the top byte of an f16.
    const unsigned tops = __byte_perm(codes.words[j / 2], 0, j % 2 == 0 ? 0x1404 : 0x3424);
    if constexpr (kSame<Code, E5M2>) {
      return tops;
    }
#if TN_TIER >= 90
    unsigned widened;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;"
        : "=r"(widened)
        : "h"((unsigned short)(codes.words[j / 2] >> (j % 2 * 16))));
    return widened;
#else
    // Under one more exponent bit an E4M3 is 256 times too small. Only NaN carries into that bit.
    const unsigned moved = tops >> 1 & twice(0x3f80);
    const unsigned carried = (moved + twice(0x0080)) & twice(0x4000);
    return multiply_pairs(insert(tops, twice(0x8000), moved | carried), twice(0x5c00));
#endif
  }

  TN_INLINE void halves(Bytes unit, int, int lane, unsigned, unsigned (&pairs)[8]) {
    const Octets codes = field<Octets>(unit, lane);
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      pairs[j] = pair(codes, j);
    }
  }

  TN_INLINE float value(Bytes unit, int, int lane, unsigned word, int i) {
    return Code::widen(unit[lane * 16 + i] ^ kFlipped) * factor(word);
  }
};

/// E2M1 codes under an E4M3 scale for each 16. A unit: each lane's Nibbles, then each one's scale.
struct NVFP4 : ScaledRow {
  static constexpr int kUnitSteps = 1, kUnitBytes = 288, kChunkSteps = 4, kScales = 256;

  TN_INLINE float pack(const PlainRow& row, int step, int lane, unsigned char* unit) {
    const int block = step * 4 + lane % 4;
    set_field(unit, lane,
              Nibbles::of([&](int i) { return row.data[block * 8 + i / 2] >> (i % 2 * 4); }));
    unit[kScales + lane] = row.scales[block];
    return 0;
  }

  /// The top 4 bits of each half as an f16, which is 2^14 times too small.
  TN_INLINE unsigned small_pair(unsigned tops) {
    return insert(tops, twice(0x8000), tops >> 3 & twice(0x0e00));
  }

  // Half of the 2^14 goes into the scale, where it just fits, and half into the row's factor.
  TN_INLINE float factor(unsigned word) { return tn_from_bits(word) * 128; }

  TN_INLINE void halves(Bytes unit, int, int lane, unsigned, unsigned (&pairs)[8]) {
    const Nibbles codes = field<Nibbles>(unit, lane);
    const unsigned scale = low_twice(F16::narrow(E4M3::widen(unit[kScales + lane]) * 128));
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      pairs[j] = multiply_pairs(small_pair(codes.words[j / 4] << (12 - j % 4 * 4)), scale);
    }
  }

  TN_INLINE float value(Bytes unit, int, int lane, unsigned word, int i) {
    // Adding zero drops the sign of the code -0, as the scheme's decoder does.
    const float code = F16::widen(small_pair(field<Nibbles>(unit, lane).code(i) << 12)) * 16384 + 0;
    return code * E4M3::widen(unit[kScales + lane]) * tn_from_bits(word);
  }
};
