// Products of quantized weights and activations that are rounded to 16-bit integers. A chunk of
// codes is widened once for all rows, and each lane then sums pairs of products for one column.
#include <bit>

#include "kernels/byte_dot.hpp"
#include "kernels/peaks.hpp"
#include "kernels/prefetcher.hpp"
#include "kernels/winograd.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {
namespace {

/// Two dot products for each row leave just enough registers for the factors.
constexpr int kTileRows = TENON_AVX512 || HWY_ARCH_ARM_A64 ? 12 : 6;
constexpr int kWinogradRows = TENON_AVX512 ? 6 : 4;
/// The greatest code that splits into two bytes.
constexpr float kLargestShort = 127 * ShortChunk::kBase + 127;
/// Under a peak this many times a row's geometric mean, the usual values are still within 2%.
constexpr float kOutlierRatio = 2048;

float outlier_limit(const float* values, int64_t chunks) {
  // A float's bits grow as its logarithm. Without the last 8, those of a chunk add up in an I32.
  constexpr int kDropped = 8;
  int64_t total = 0;
  int64_t count = 0;
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    Ints logarithms = splat(0);
    Ints nonzero = splat(0);
    for (int64_t k = chunk * kChunk; k < (chunk + 1) * kChunk; k += kLanes) {
      const Ints logarithm = hn::ShiftRight<kDropped>(masked(bits_of(load(values + k)), INT32_MAX));
      logarithms = logarithms + logarithm;
      nonzero = nonzero + hn::Min(logarithm, splat(1));
    }
    total += hn::GetLane(hn::SumOfLanes(kInts, logarithms));
    count += hn::GetLane(hn::SumOfLanes(kInts, nonzero));
  }
  const auto mean = static_cast<int32_t>(total / std::max<int64_t>(count, 1) << kDropped);
  return std::min(kLargestPeak, kOutlierRatio * std::bit_cast<float>(mean));
}

template <class Code>
HWY_INLINE void store_narrow(Ints codes, Code* target) {
  const hn::Rebind<Code, IntTag> narrow;
  hn::StoreU(hn::DemoteTo(narrow, codes), narrow, target);
}

template <bool kSplit>
GroupMask round_chunk(const float* values, float limit, ShortChunk& target) {
  GroupMask left_out = 0;
  for (int64_t group = 0; group < kGroupsInChunk; ++group) {
    const float peak = peak_of_group(values + group * kByteGroup);
    const bool rounds = may_round(peak, limit);
    left_out |= static_cast<GroupMask>(!rounds && peak != 0 ? 1U << group : 0U);
    const float scale = rounds ? peak / kLargestShort : 0;
    const Floats inverse = splat(rounds ? kLargestShort / peak : 0);
    Ints sums[2] = {splat(0), splat(0)};
    TENON_UNROLL
    for (int vector = 0; vector < kVectorsInGroup; ++vector) {
      const int64_t k = group * kByteGroup + vector * kLanes;
      const Ints codes = rounds ? hn::NearestInt(load(values + k) * inverse) : splat(0);
      sums[2 * vector / kVectorsInGroup] = sums[2 * vector / kVectorsInGroup] + codes;
      if constexpr (kSplit) {
        const Ints high = hn::NearestInt(to_floats(codes) * splat(1.0F / ShortChunk::kBase));
        store_narrow(high, target.split[0] + k);
        store_narrow(codes - high * splat(ShortChunk::kBase), target.split[1] + k);
      } else {
        store_narrow(codes, target.codes + k);
      }
    }
    const auto first = static_cast<float>(hn::GetLane(hn::SumOfLanes(kInts, sums[0])));
    const auto second = static_cast<float>(hn::GetLane(hn::SumOfLanes(kInts, sums[1])));
    target.scales[group] = scale;
    target.half_sums[2 * group] = first * scale;
    target.half_sums[2 * group + 1] = second * scale;
    target.sums[group] = (first + second) * scale;
  }
  for (int64_t k = 0; !kSplit && k < kChunk; k += 4) {
    std::swap(target.codes[k + 1], target.codes[k + 2]);
  }
  if (!kSplit && winograd_pays()) {
    find_corrections(target);
  }
  return left_out;
}

/// The codes of a tile's panels without their zero, two to a word.
struct alignas(64) ShortPanels {
  int32_t pairs[kChunk / 2][kTilePanels * kPanel];
  int32_t corrections[2 * kGroupsInChunk][kTilePanels * kPanel];  // of each group, for winograd.hpp
};

HWY_INLINE Ints subtract_bytes(Ints a, Ints b) {
#if HWY_TARGET == HWY_SCALAR
  const auto x = static_cast<uint32_t>(hn::GetLane(a));
  const auto y = static_cast<uint32_t>(hn::GetLane(b));
  constexpr uint32_t kSigns = 0x80808080;
  return splat(static_cast<int32_t>(((x | kSigns) - (y & ~kSigns)) ^ ((x ^ ~y) & kSigns)));
#else
  const hn::Repartition<uint8_t, IntTag> bytes;
  return hn::BitCast(kInts, hn::BitCast(bytes, a) - hn::BitCast(bytes, b));
#endif
}

void widen_codes(const BytePanel* panels, int64_t depth, int zero, ShortPanels& target) {
  const Ints zeros = splat(static_cast<int32_t>(zero * 0x01010101U));
  for (int64_t word = 0; word < depth / 4; ++word) {
    TENON_UNROLL
    for (int64_t column = 0; column < kTilePanels * kPanel; column += kLanes) {
      const Ints codes =
          subtract_bytes(load(panels[column / kPanel].codes[word] + column % kPanel), zeros);
      store(odd_bytes(hn::ShiftLeft<8>(codes)), target.pairs[2 * word] + column);
      store(odd_bytes(codes), target.pairs[2 * word + 1] + column);
    }
  }
}

template <int kGroup>
void find_corrections(int64_t depth, ShortPanels& weights) {
  for (int64_t group = 0; group < depth / kGroup; ++group) {
    const auto* pairs = weights.pairs + group * kGroup / 2;
    for (int64_t column = 0; column < kTilePanels * kPanel; column += kLanes) {
      Ints products = splat(0);
      TENON_UNROLL
      for (int word = 0; word < kGroup / 4; ++word) {
        if (takes_winograd(word)) {
          products = add_pair_products(products, load(pairs[2 * word] + column),
                                       load(pairs[2 * word + 1] + column));
        }
      }
      store(hn::Neg(products), weights.corrections[group] + column);
    }
  }
}

/// Some rows times two vectors of columns. The registers hold a group's dot products, so the sums
/// stay in memory.
template <int kGroup, int kRows>
class ShortTile {
 public:
  HWY_INLINE ShortTile(const ShortProduct& product, int64_t first_row, int64_t column)
      : left_(product.left + first_row),
        panels_(product.panels),
        column_(column),
        groups_(product.depth / kGroup),
        target_(product.sums + first_row * product.sum_row_stride + column),
        target_stride_(product.sum_row_stride) {}

  /// Starts the sums with the part of the weights that does not depend on their codes.
  HWY_INLINE void start(bool has_minimum) {
    Floats sums[kRows][2];
    TENON_UNROLL
    for (int row = 0; row < kRows; ++row) {
      sums[row][0] = sums[row][1] = splat(0.0F);
      prefetch(target_, row * target_stride_ * 4);
      prefetch(target_, (row * target_stride_ + kLanes) * 4);
    }
    for (int64_t group = 0; has_minimum && group < groups_; ++group) {
      const Floats low = load(panel(0).offsets[group] + lane(0));
      const Floats high = load(panel(1).offsets[group] + lane(1));
      TENON_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const ShortChunk& chunk = left_[row];
        const Floats total =
            splat(kGroup == kByteGroup ? chunk.sums[group] : chunk.half_sums[group]);
        sums[row][0] = hn::MulAdd(low, total, sums[row][0]);
        sums[row][1] = hn::MulAdd(high, total, sums[row][1]);
      }
    }
    TENON_UNROLL
    for (int row = 0; row < kRows; ++row) {
      store(sums[row][0], sums_[row][0]);
      store(sums[row][1], sums_[row][1]);
    }
  }

  HWY_INLINE void add_groups(const ShortPanels& weights, Prefetcher& upcoming) {
    for (int64_t group = 0; group < groups_; ++group) {
      Ints dots[kRows][2];
      const auto* pairs = weights.pairs + group * kGroup / 2;
      TENON_UNROLL
      for (int pair = 0; pair < kGroup / 2; ++pair) {
        const Ints low = load(pairs[pair] + column_);
        const Ints high = load(pairs[pair] + column_ + kLanes);
        TENON_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const Ints activations = splat_word(left_[row].codes + group * kGroup + 2 * pair);
          dots[row][0] = add_pair_products(pair == 0 ? splat(0) : dots[row][0], activations, low);
          pin(dots[row][0]);
          dots[row][1] = add_pair_products(pair == 0 ? splat(0) : dots[row][1], activations, high);
          pin(dots[row][1]);
        }
        if (pair % 8 == 0) {
          upcoming.take_turn();
        }
      }
      add_dots(dots, group);
    }
  }

  HWY_INLINE void add_groups_by_winograd(const ShortPanels& weights, Prefetcher& upcoming) {
    for (int64_t group = 0; group < groups_; ++group) {
      Ints dots[kRows][2];
      TENON_UNROLL
      for (int i = 0; i < 2 * kRows; ++i) {
        const ShortChunk& chunk = left_[i / 2];
        const uint32_t* own = kGroup == kByteGroup ? chunk.corrections : chunk.half_corrections;
        dots[i / 2][i % 2] =
            load(weights.corrections[group] + column_ + i % 2 * kLanes) + splat_word(own + group);
      }
      const int32_t* right = weights.pairs[group * (kGroup / 2)] + column_;
      TENON_UNROLL
      for (int word = 0; word < kGroup / 4; ++word) {
        add_word(dots, right + 2 * word * kTilePanels * kPanel, group * kGroup + 4 * word,
                 takes_winograd(word));
        if (word % 4 == 0) {
          upcoming.take_turn();
        }
      }
      add_dots(dots, group);
    }
  }

  HWY_INLINE void finish(bool accumulate) const {
    TENON_UNROLL
    for (int row = 0; row < kRows; ++row) {
      TENON_UNROLL
      for (int half = 0; half < 2; ++half) {
        float* place = target_ + row * target_stride_ + half * kLanes;
        const Floats sums = load(sums_[row][half]);
        store(accumulate ? load(place) + sums : sums, place);
      }
    }
  }

 private:
  HWY_INLINE const BytePanel& panel(int half) const { return panels_[half * (kTilePanels - 1)]; }
  HWY_INLINE int64_t lane(int half) const { return kTilePanels == 2 ? 0 : column_ + half * kLanes; }

  /// Takes the four codes from depth `k` on.
  HWY_INLINE void add_word(Ints (&dots)[kRows][2], const int32_t* even, int64_t k,
                           bool crossed) const {
    const int32_t* odd = even + kTilePanels * kPanel;
    const Ints right[2][2] = {{load(even), load(odd)}, {load(even + kLanes), load(odd + kLanes)}};
    TENON_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Ints left[2] = {splat_word(left_[row].codes + k), splat_word(left_[row].codes + k + 2)};
      TENON_UNROLL
      for (int half = 0; half < 2; ++half) {
        Ints& dot = dots[row][half];
        if (crossed) {
          dot = add_crossed_products(dot, left, right[half]);
        } else {
          dot = add_pair_products(dot, left[0], right[half][0]);
          dot = add_pair_products(dot, left[1], right[half][1]);
        }
        pin(dot);
      }
    }
  }

  HWY_INLINE void add_dots(const Ints (&dots)[kRows][2], int64_t group) {
    const Floats scales[2] = {load(panel(0).scales[group] + lane(0)),
                              load(panel(1).scales[group] + lane(1))};
    TENON_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats scale = splat(left_[row].scales[group / (kByteGroup / kGroup)]);
      TENON_UNROLL
      for (int half = 0; half < 2; ++half) {
        float* sums = sums_[row][half];
        store(hn::MulAdd(to_floats(dots[row][half]), scales[half] * scale, load(sums)), sums);
      }
    }
  }

  const ShortChunk* left_;
  const BytePanel* panels_;
  int64_t column_;
  int64_t groups_;
  float* target_;
  int64_t target_stride_;
  alignas(64) float sums_[kRows][2][kLanes];
};

template <int kGroup, bool kWinograd, int kRows, int... kFewer>
HWY_NOINLINE void multiply_from(const ShortProduct& product, bool has_minimum,
                                const ShortPanels& weights, int64_t row, Prefetcher upcoming) {
  for (; row + kRows <= product.rows; row += kRows) {
    for (int64_t column = 0; column < kPanel; column += 2 * kLanes) {
      ShortTile<kGroup, kRows> tile(product, row, column);
      tile.start(has_minimum);
      if constexpr (kWinograd) {
        tile.add_groups_by_winograd(weights, upcoming);
      } else {
        tile.add_groups(weights, upcoming);
      }
      tile.finish(product.accumulate);
    }
  }
  if constexpr (sizeof...(kFewer) > 0) {
    if (row < product.rows) {
      multiply_from<kGroup, kWinograd, kFewer...>(product, has_minimum, weights, row, upcoming);
    }
  }
}

template <int kGroup>
void multiply_widened(const ShortProduct& product, bool has_minimum, ShortPanels& weights,
                      const Upcoming& upcoming) {
  const auto prefetcher = [&](int64_t rows) TENON_INLINE {
    return Prefetcher(upcoming, &weights, tiles_of(product.rows, rows) * (product.depth / 16));
  };
  // On AVX2, short groups do not repay their corrections.
  if constexpr (kHasWinograd && (TENON_AVX512 || kGroup == kByteGroup)) {
    if (winograd_pays()) {
      find_corrections<kGroup>(product.depth, weights);
      multiply_from<kGroup, true, kWinogradRows, 4, 2, 1>(product, has_minimum, weights, 0,
                                                          prefetcher(kWinogradRows));
      return;
    }
  }
  multiply_from<kGroup, false, kTileRows, 4, 2, 1>(product, has_minimum, weights, 0,
                                                   prefetcher(kTileRows));
}

void multiply(const ShortProduct& product, const CodeLayout& layout, const Upcoming& upcoming) {
  ShortPanels weights;
  widen_codes(product.panels, product.depth, layout.zero, weights);
  if (layout.group == kByteGroup) {
    multiply_widened<kByteGroup>(product, layout.has_minimum, weights, upcoming);
  } else {
    multiply_widened<kByteGroup / 2>(product, layout.has_minimum, weights, upcoming);
  }
}

}  // namespace

const ShortKernels kShortKernels{kMostSplitRows, outlier_limit, round_chunk<false>,
                                 round_chunk<true>, multiply};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
