// Depthwise convolutions and pools, in which each lane owns a channel and a weight serves several
// windows; and the transforms of squares of windows.
#include "kernels/vectors.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {
namespace {

struct FloatProducts {
  static constexpr bool kWeighs = true;
  static constexpr float kStart = 0;
  static HWY_INLINE Floats step(Floats sums, Floats x, Floats w) { return hn::MulAdd(x, w, sums); }
};

struct IntegerProducts : FloatProducts {
  static HWY_INLINE Floats step(Floats sums, Floats x, Floats w) {
    return from_bits(bits_of(sums) + bits_of(x) * bits_of(w));
  }
};

struct Sums {
  static constexpr bool kWeighs = false;
  static constexpr float kStart = 0;
  static HWY_INLINE Floats step(Floats sums, Floats x, Floats /*w*/) { return sums + x; }
};

struct Maxima : Sums {
  static constexpr float kStart = -kInfinity;
  static HWY_INLINE Floats step(Floats best, Floats x, Floats /*w*/) {
    return hn::IfThenElse(hn::Or(x > best, hn::IsNaN(x)), x, best);
  }
};

template <class Rule, int kRows>
HWY_INLINE void slide_rows(const WindowSums& windows, int64_t first_row) {
  const float* rows[kRows];
  TENON_UNROLL
  for (int row = 0; row < kRows; ++row) {
    rows[row] = windows.words + windows.row_offsets[first_row + row];
  }
  for (int64_t channel = 0; channel < windows.channels; channel += kLanes) {
    Floats sums[kRows];
    TENON_UNROLL
    for (Floats& sum : sums) {
      sum = splat(Rule::kStart);
    }
    for (int64_t tap = 0; tap < windows.taps; ++tap) {
      const Floats weight = Rule::kWeighs
                                ? load(windows.weights + tap * windows.weight_stride + channel)
                                : splat(0.0F);
      const int64_t offset = windows.tap_offsets[tap] + channel;
      TENON_UNROLL
      for (int row = 0; row < kRows; ++row) {
        sums[row] = Rule::step(sums[row], load(rows[row] + offset), weight);
      }
    }
    TENON_UNROLL
    for (int row = 0; row < kRows; ++row) {
      store(sums[row], windows.sums + (first_row + row) * windows.sum_row_stride + channel);
    }
  }
}

template <class Rule>
void slide(const WindowSums& given) {
  constexpr int kRows = 7;
  const WindowSums windows = given;  // which no store can then alter
  int64_t row = 0;
  for (; row + kRows <= windows.rows; row += kRows) {
    slide_rows<Rule, kRows>(windows, row);
  }
  for (; row < windows.rows; ++row) {
    slide_rows<Rule, 1>(windows, row);
  }
}

struct FloatTerms {
  static HWY_INLINE Floats add(Floats a, Floats b) { return a + b; }
  static HWY_INLINE Floats subtract(Floats a, Floats b) { return a - b; }
  static HWY_INLINE Floats half(Floats a) { return a * splat(0.5F); }
  /// It stays 0 while the values are finite.
  static HWY_INLINE Floats check(Floats so_far, Floats a) {
    return hn::MulAdd(a, splat(0.0F), so_far);
  }
};

struct IntegerTerms {
  static HWY_INLINE Floats add(Floats a, Floats b) { return from_bits(bits_of(a) + bits_of(b)); }
  static HWY_INLINE Floats subtract(Floats a, Floats b) {
    return from_bits(bits_of(a) - bits_of(b));
  }
  static HWY_INLINE Floats half(Floats a) { return from_bits(hn::ShiftRight<1>(bits_of(a))); }
  static HWY_INLINE Floats check(Floats so_far, Floats /*a*/) { return so_far; }
};

struct PairTerms {
#if HWY_TARGET == HWY_SCALAR
  /// Of the high halves of one result, and the low halves of another.
  static HWY_INLINE Floats joined(Floats high, Floats low) {
    return from_bits(hn::Or(masked(bits_of(high), ~0xffff), masked(bits_of(low), 0xffff)));
  }
  static HWY_INLINE Floats high(Floats a) { return from_bits(masked(bits_of(a), ~0xffff)); }
  static HWY_INLINE Floats add(Floats a, Floats b) {
    return joined(IntegerTerms::add(a, high(b)), IntegerTerms::add(a, b));
  }
  static HWY_INLINE Floats subtract(Floats a, Floats b) {
    return joined(IntegerTerms::subtract(a, high(b)), IntegerTerms::subtract(a, b));
  }
#else
  static HWY_INLINE auto halves(Floats a) {
    return hn::BitCast(hn::Repartition<int16_t, IntTag>(), a);
  }
  static HWY_INLINE Floats add(Floats a, Floats b) {
    return hn::BitCast(kFloats, halves(a) + halves(b));
  }
  static HWY_INLINE Floats subtract(Floats a, Floats b) {
    return hn::BitCast(kFloats, halves(a) - halves(b));
  }
#endif
};

/// Applies `rule(from, to)` along both axes of a square of kFrom vectors, which gives one of kTo.
template <int kFrom, int kTo, class Load, class Rule, class Store>
HWY_INLINE void transform_square(Load load_at, Rule rule, Store store_at) {
  Floats columns[kTo][kFrom];
  Floats from[kFrom];
  Floats to[kTo];
  TENON_UNROLL
  for (int y = 0; y < kFrom; ++y) {
    TENON_UNROLL
    for (int x = 0; x < kFrom; ++x) {
      from[x] = load_at(y, x);
    }
    rule(from, to);
    TENON_UNROLL
    for (int x = 0; x < kTo; ++x) {
      columns[x][y] = to[x];
    }
  }
  TENON_UNROLL
  for (int x = 0; x < kTo; ++x) {
    rule(columns[x], to);
    TENON_UNROLL
    for (int y = 0; y < kTo; ++y) {
      store_at(y * kTo + x, to[y]);
    }
  }
}

template <class T>
void transform_pixels(const float* corner, int64_t line_stride, int64_t pixel_stride, int64_t words,
                      float* points, int64_t point_stride) {
  for (int64_t i = 0; i < words; i += kLanes) {
    transform_square<4, 4>(
        [&](int y, int x)
            TENON_INLINE { return load(corner + y * line_stride + x * pixel_stride + i); },
        [](const Floats* d, Floats* to) TENON_INLINE {
          to[0] = T::subtract(d[0], d[2]);
          to[1] = T::add(d[1], d[2]);
          to[2] = T::subtract(d[2], d[1]);
          to[3] = T::subtract(d[1], d[3]);
        },
        [&](int point, Floats values)
            TENON_INLINE { store(values, points + point * point_stride + i); });
  }
}

template <class T>
void transform_taps(const float* taps, int64_t tap_stride, int64_t words, float* points,
                    int64_t point_stride) {
  for (int64_t i = 0; i < words; i += kLanes) {
    transform_square<3, 4>([&](int y, int x)
                               TENON_INLINE { return load(taps + (3 * y + x) * tap_stride + i); },
                           [](const Floats* g, Floats* to) TENON_INLINE {
                             to[0] = g[0];
                             to[1] = T::add(T::add(g[0], g[2]), g[1]);
                             to[2] = T::subtract(T::add(g[0], g[2]), g[1]);
                             to[3] = g[2];
                           },
                           [&](int point, Floats values)
                               TENON_INLINE { store(values, points + point * point_stride + i); });
  }
}

template <class T>
bool transform_sums(const float* points, int64_t point_stride, int64_t words,
                    float* const* windows) {
  Floats check = splat(0.0F);
  for (int64_t i = 0; i < words; i += kLanes) {
    transform_square<4, 2>(
        [&](int y, int x) TENON_INLINE { return load(points + (4 * y + x) * point_stride + i); },
        [](const Floats* m, Floats* to) TENON_INLINE {
          to[0] = T::add(T::half(T::add(m[1], m[2])), m[0]);
          to[1] = T::subtract(T::half(T::subtract(m[1], m[2])), m[3]);
        },
        [&](int window, Floats values) TENON_INLINE {
          store(values, windows[window] + i);
          check = T::check(check, values);
        });
  }
  return hn::AllTrue(kFloats, check == splat(0.0F));
}

}  // namespace

const WindowKernels kWindowKernels{
    {transform_pixels<FloatTerms>, transform_taps<FloatTerms>, transform_sums<FloatTerms>},
    {transform_pixels<PairTerms>, transform_taps<PairTerms>, transform_sums<IntegerTerms>},
    slide<FloatProducts>,
    slide<IntegerProducts>,
    slide<Sums>,
    slide<Maxima>};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
