// The packed layout of quantized weights [n, k], for any format. plan/packing.cpp generates a
// format's description, `Format`, from the SDK's.
//
// A *strip* is 8 rows, and a *step* is 64 columns of it. Lane 4g + t of a warp owns the 16 values
// from 16t of row g: they share a scale in every format, and decode straight into the f16 pairs
// that a tensor core takes. A strip is a run of *units* of one to four steps, and strips follow
// each other. A unit holds the bits that the plain blocks hold, sorted into *planes*.
//
// After the last strip come each strip's *row words*, which keep decoded values within f16, and its
// rows' scales. A format may have either or both.

using Bytes = const unsigned char*;

template <class Word>
TN_INLINE Word field(Bytes place, int number) {
  return ((const Word*)place)[number];
}

TN_INLINE constexpr unsigned low_bits(int count) { return (1ull << count) - 1; }
/// Fields are cut into two planes, each a power of two wide. This is the first.
TN_INLINE constexpr int first_plane(int bits) {
  return bits >= 8 ? 8 : bits >= 4 ? 4 : bits >= 2 ? 2 : bits;
}

/// The bits that a unit holds for one value.
struct Stored {
  unsigned code;
  unsigned signs;
  unsigned scales;   // the scale, under the minimum or under a sign that a whole group shares
  unsigned factors;  // the factor, under the offset
};

template <class Format>
struct PackedLayout {
  static constexpr int kSteps = Format::kUnitSteps;
  static constexpr bool kCodebook = Format::kTableWords > 0;
  static constexpr bool kGroupSign = Format::kSignSpan > 8;
  static constexpr bool kHasOffset = Format::kOffsetSign != 0;
  /// Such codes become bytes in the order of their values. The others are cut out as pairs.
  static constexpr bool kInOrder = Format::kCodeBits == 8 || Format::kLowLevels != 0;

  static constexpr int kLowCode = first_plane(Format::kCodeBits);
  static constexpr int kHighCode = Format::kCodeBits - kLowCode;
  /// With a codebook, a lane has a string of *records*: the codes and the signs of 8 values.
  static constexpr int kRecordCodes = 8 / Format::kCodeSpan * Format::kCodeBits;
  static constexpr int kRecordBits = kRecordCodes + (kGroupSign ? 0 : Format::kSignBits);
  static constexpr int kScaleBits = Format::kScaleBits + Format::kMinimumBits + kGroupSign;
  static constexpr int kLowScale = first_plane(kScaleBits);
  static constexpr int kHighScale = kScaleBits - kLowScale;
  static constexpr int kScaleLanes = Format::kScaleSpan / 16;
  static constexpr int kFactorBits = Format::kFactorBits + (kHasOffset ? 16 : 0);

  // Where planes start, in bytes.
  static constexpr int kHighCodes = 64 * kSteps * kLowCode;
  static constexpr int kLowScales = 8 * kSteps * kRecordBits;
  static constexpr int kHighScales = kLowScales + 16 / kScaleLanes * kLowScale;
  static constexpr int kFactors = kHighScales + 16 / kScaleLanes * kHighScale;
  static constexpr int kRowBytes = 4 * ((kFactorBits > 0) + Format::kHasRowScale);

  TN_INLINE long long strip_bytes(int depth) {
    return (long long)(depth / (64 * kSteps)) * Format::kUnitBytes;
  }
  TN_INLINE long long row_words(long long address, int rows, int depth, int strip) {
    return address + divide_up(rows, 8) * strip_bytes(depth) + strip * 8 * kRowBytes;
  }
  /// `words` are those of the row's strip.
  TN_INLINE float& row_scale(long long words, int row) {
    return global<float>(words)[2 * kRowBytes - 8 + row];
  }

  /// The number of a lane's 16 codes in a plane. Two such share a word of single bits.
  TN_INLINE int slot(int width, int step, int lane) {
    return width == 1 ? lane * kSteps + step : step * 32 + lane;
  }
  /// A pair has a code in each half of a word. An odd pair lies 4 bits above the one before it.
  TN_INLINE constexpr int pair_bit(int width, int pair) {
    return pair % 2 * 4 + pair / 2 * width % 4 + pair / 2 * width / 4 * 8;
  }
  TN_INLINE int code_bit(int width, int step, int lane, int i) {
    const int half_bit = slot(width, step, lane) * 8 * width + pair_bit(width, i / 2);
    return kInOrder ? (slot(width, step, lane) * 16 + i) * width
                    : half_bit / 16 * 32 + half_bit % 16 + i % 2 * 16;
  }
  /// Byte s of a word has the scales of step s, for as many groups of lanes as fit.
  TN_INLINE int scale_bit(int width, int step, int lane) {
    const int bit = lane / kScaleLanes * width;
    return bit / 8 * 32 + bit % 8 + step * 8;
  }
  TN_INLINE int factor_number(int step, int lane) {
    return (lane / 4 * 64 * kSteps + step * 64 + lane % 4 * 16) / Format::kFactorSpan;
  }

  /// Calls `move(bits, first, width, place)` for each slice of the fields of a lane's value i: so
  /// many of those bits belong at that bit of the unit.
  template <class Move>
  TN_INLINE void each_slice(int step, int lane, int i, Stored& stored, Move move) {
    if constexpr (kCodebook) {
      const int record = (lane * 8 + step * 2 + i / 8) * kRecordBits;
      move(stored.code, 0, Format::kCodeBits,
           record + i % 8 / Format::kCodeSpan * Format::kCodeBits);
      move(stored.signs, 0, kRecordBits - kRecordCodes, record + kRecordCodes);
    } else {
      move(stored.code, 0, kLowCode, code_bit(kLowCode, step, lane, i));
      move(stored.code, kLowCode, kHighCode, 8 * kHighCodes + code_bit(kHighCode, step, lane, i));
    }
    move(stored.scales, 0, kLowScale, 8 * kLowScales + scale_bit(kLowScale, step, lane));
    move(stored.scales, kLowScale, kHighScale, 8 * kHighScales + scale_bit(kHighScale, step, lane));
    move(stored.factors, 0, kFactorBits, 8 * kFactors + factor_number(step, lane) * kFactorBits);
  }

  TN_INLINE unsigned eight_signs(unsigned stored) {
    return Format::kSignBits == 7 ? stored | (__popc(stored) & 1) << 7 : stored;
  }

  TN_INLINE float level(const Stored& stored, int i) {
    if constexpr (kCodebook) {
      const int level =
          ((const signed char*)
               Format::table())[stored.code * Format::kCodeSpan + i % Format::kCodeSpan];
      const int sign = kGroupSign ? stored.scales >> Format::kScaleBits : stored.signs;
      return Format::kSignBits == 1           ? level + 1 - 2 * sign
             : eight_signs(sign) >> i % 8 & 1 ? -level
                                              : level;
    } else if constexpr (Format::kLowLevels != 0) {
      return (signed char)((stored.code < 8 ? Format::kLowLevels : Format::kHighLevels) >>
                           stored.code % 8 * 8);
    } else if constexpr (kSame<typename Format::Code, I8>) {
      return (int)stored.code * Format::kCodeStep - Format::kCodeZero;
    } else {
      return Format::Code::widen(stored.code);
    }
  }

  /// A lane's value i, to the bit, but for its row's scale.
  TN_INLINE float value(Bytes unit, int step, int lane, int i) {
    Stored stored{};
    each_slice(step, lane, i, stored, [&](unsigned& bits, int first, int width, int place) {
      if (width > 0) {
        const unsigned next =
            kCodebook && place < 8 * kLowScales ? field<unsigned>(unit, place / 32 + 1) : 0;
        bits |= (__funnelshift_r(field<unsigned>(unit, place / 32), next, place) & low_bits(width))
                << first;
      }
    });
    const int scale =
        (stored.scales & low_bits(Format::kScaleBits)) * Format::kScaleStep - Format::kScaleZero;
    const float scaled = Format::widen_factor(stored.factors & low_bits(Format::kFactorBits)) *
                         (Format::kScaleBits > 0 ? scale : 1) * (level(stored, i) * Format::kGain);
    const int minimum = Format::kMinimumBits > 0 ? stored.scales >> Format::kScaleBits : 1;
    return kHasOffset ? scaled + F16::widen(stored.factors >> 16) * minimum : scaled;
  }

  /// kCount values from a column that is a multiple of kCount, which divides 16.
  template <int kCount>
  TN_INLINE void load(long long address, int rows, int depth, int row, int column, float* values) {
    const int step = column / 64;
    const Bytes unit = global<unsigned char>(address + row / 8 * strip_bytes(depth)) +
                       step / kSteps * Format::kUnitBytes;
    const float scale =
        Format::kHasRowScale ? row_scale(row_words(address, rows, depth, row / 8), row % 8) : 1;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] = scale * value(unit, step % kSteps, row % 8 * 4 + column % 64 / 16,
                                (column & (16 - kCount)) + i);
    }
  }
};
