// Depthwise convolutions and pools. Each lane owns a channel, and a weight serves several windows.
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

}  // namespace

const WindowKernels kWindowKernels{slide<FloatProducts>, slide<IntegerProducts>, slide<Sums>,
                                   slide<Maxima>};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
