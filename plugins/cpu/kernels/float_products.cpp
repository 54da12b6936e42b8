// Products of floats. In a tile, each lane owns a column and each left value is broadcast, so a
// panel is read once for several rows and no sum crosses lanes.
#include "kernels/prefetcher.hpp"
#include "kernels/widen.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {
namespace {

/// Two sums for each row leave just enough registers for the factors.
constexpr int kTileRows = TENON_AVX512 || HWY_ARCH_ARM_A64 ? 12 : 6;

struct FloatArithmetic {
  static HWY_INLINE Floats add(Floats a, Floats b) { return a + b; }
  static HWY_INLINE Floats splat_left(const float* source) { return splat(*source); }
  static HWY_INLINE Floats add_product(Floats sums, Floats a, Floats b) {
    return hn::MulAdd(a, b, sums);
  }
};

struct PairArithmetic {
  static HWY_INLINE Floats add(Floats a, Floats b) { return from_bits(bits_of(a) + bits_of(b)); }
  static HWY_INLINE Floats splat_left(const float* source) { return from_bits(splat_word(source)); }
  static HWY_INLINE Floats add_product(Floats sums, Floats a, Floats b) {
    Ints total = add_pair_products(bits_of(sums), bits_of(a), bits_of(b));
    pin(total);
    return from_bits(total);
  }
};

HWY_INLINE void prefetch_rows(const Destination& destination, int64_t first_row, int64_t rows) {
  for (int64_t row = first_row; destination.first != nullptr && row < first_row + rows; ++row) {
    for (int64_t byte = 0; byte < kTilePanels * kPanel * destination.element_bytes;
         byte += kCacheLine) {
      prefetch_far(reinterpret_cast<uintptr_t>(destination.first) + row * destination.row_stride +
                   byte);
    }
  }
}

/// How the left rows lie. The addresses of adjacent chunks need only one register.
enum class Walk : uint8_t { Chunks, Strides, Offsets };

template <class Arithmetic, Walk kWalk, int kRows>
HWY_INLINE void multiply_rows(const TileProduct& product, int64_t first_row, int64_t column,
                              Prefetcher& weights) {
  constexpr bool kChunked = kWalk == Walk::Chunks;
  const int64_t second = kTilePanels == 2 ? product.panel_stride : kLanes;
  const int64_t second_sum = kTilePanels == 2 ? product.sum_panel_stride : kLanes;
  const int64_t row_stride = kChunked ? kChunk : product.row_stride;
  const int64_t depth_stride = kChunked ? 1 : product.depth_stride;
  const float* left = product.left + first_row * row_stride;
  const float* right = product.panels + column;
  float* target = product.sums + first_row * product.sum_row_stride + column;
  const int32_t* word_offset = product.word_offsets;
  [[maybe_unused]] const float* rows[kRows];
  Floats sums[kRows][2];
  TENON_UNROLL
  for (int row = 0; row < kRows; ++row) {
    if constexpr (kWalk == Walk::Offsets) {
      rows[row] = product.left + product.row_offsets[first_row + row];
    }
    sums[row][0] = sums[row][1] = splat(0.0F);
    prefetch(target, row * product.sum_row_stride * 4);
  }
  const auto step = [&]() TENON_INLINE {
    const Floats low = load(right);
    const Floats high = load(right + second);
    const int64_t offset = kWalk == Walk::Offsets ? *word_offset++ : 0;
    TENON_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats factor = Arithmetic::splat_left(
          kWalk == Walk::Offsets ? rows[row] + offset : left + row * row_stride);
      sums[row][0] = Arithmetic::add_product(sums[row][0], factor, low);
      sums[row][1] = Arithmetic::add_product(sums[row][1], factor, high);
    }
    left += depth_stride;
    right += kPanel;
  };
  // The next rows follow these in memory, and arrive while these are summed.
  const float* upcoming = left + kRows * row_stride;
  for (const float* end = right + product.depth / 2 * 2 * kPanel; right != end;) {
    if constexpr (kChunked) {
      TENON_UNROLL
      for (int64_t word = 0; word < 2 * kRows; word += kPanel) {
        prefetch(upcoming, word * 4);
      }
      upcoming += 2 * kRows;
    }
    step();
    weights.take_turn();
    step();
  }
  if (product.depth % 2 != 0) {
    step();
  }
  const bool accumulate = product.accumulate;
  const int64_t sum_row_stride = product.sum_row_stride;
  TENON_UNROLL
  for (int row = 0; row < kRows; ++row) {
    TENON_UNROLL
    for (int half = 0; half < 2; ++half) {
      float* place = target + row * sum_row_stride + half * second_sum;
      store(accumulate ? Arithmetic::add(load(place), sums[row][half]) : sums[row][half], place);
    }
  }
}

template <class Arithmetic, Walk kWalk, int kRows, int... kFewer>
HWY_NOINLINE void multiply_from(const TileProduct& product, int64_t row, Prefetcher weights) {
  // A full tile and a third of one keep the processor less busy than two of two thirds.
  for (;
       row + kRows <= product.rows && (kRows != kTileRows || 3 * (product.rows - row) != 4 * kRows);
       row += kRows) {
    prefetch_rows(product.destination, row, kRows);
    for (int64_t column = 0; column < kPanel; column += 2 * kLanes) {
      multiply_rows<Arithmetic, kWalk, kRows>(product, row, column, weights);
    }
  }
  if constexpr (sizeof...(kFewer) > 0) {
    if (row < product.rows) {
      multiply_from<Arithmetic, kWalk, kFewer...>(product, row, weights);
    }
  }
}

template <class Arithmetic, int kRows, int... kFewer>
void multiply_all(const TileProduct& product) {
  constexpr int64_t kPasses = std::max<int64_t>(kPanel / (2 * kLanes), 1);
  const int64_t turns = (product.rows + kRows - 1) / kRows * kPasses * (product.depth / 2);
  const Prefetcher weights(product.upcoming, product.panels, std::max<int64_t>(turns, 1));
  if (product.row_offsets != nullptr) {
    multiply_from<Arithmetic, Walk::Offsets, kRows, kFewer...>(product, 0, weights);
  } else if (product.row_stride == kChunk && product.depth_stride == 1) {
    multiply_from<Arithmetic, Walk::Chunks, kRows, kFewer...>(product, 0, weights);
  } else {
    multiply_from<Arithmetic, Walk::Strides, kRows, kFewer...>(product, 0, weights);
  }
}

template <class Arithmetic>
void multiply_tile(const TileProduct& product) {
  if constexpr (kTileRows > 8) {
    multiply_all<Arithmetic, kTileRows, 8, 4, 2, 1>(product);
  } else {
    multiply_all<Arithmetic, kTileRows, 4, 2, 1>(product);
  }
}

void widen_pairs(const std::byte* source, int64_t count, float* words) {
  const hn::ScalableTag<int16_t> halves;
  const hn::Rebind<int8_t, decltype(halves)> bytes;
  for (int64_t i = 0; i < count; i += static_cast<int64_t>(hn::Lanes(halves))) {
    hn::StoreU(hn::PromoteTo(halves, hn::LoadU(bytes, reinterpret_cast<const int8_t*>(source) + i)),
               halves, reinterpret_cast<int16_t*>(words) + i);
  }
}

/// The sum of the lanes of each of four vectors.
HWY_INLINE std::array<float, 4> sum_four(const Floats* vectors) {
  std::array<float, 4> sums{};
#if TENON_AVX2 || TENON_AVX512
  const auto eight = [vectors](int i) {
#if TENON_AVX512
    const hn::Half<FloatTag> half;
    return (hn::LowerHalf(half, vectors[i]) + hn::UpperHalf(half, vectors[i])).raw;
#else
    return vectors[i].raw;
#endif
  };
  const __m256 both =
      _mm256_hadd_ps(_mm256_hadd_ps(eight(0), eight(1)), _mm256_hadd_ps(eight(2), eight(3)));
  _mm_storeu_ps(sums.data(),
                _mm_add_ps(_mm256_castps256_ps128(both), _mm256_extractf128_ps(both, 1)));
#else
  for (int i = 0; i < 4; ++i) {
    sums[i] = sum_of_lanes(vectors[i]);
  }
#endif
  return sums;
}

template <TenonType kType>
struct DotRows {
  static constexpr int64_t kBytes = kTypeBytes<kType>;

  template <int kRows, int kColumns>
  static HWY_NOINLINE void rows(const StreamProduct& product, int64_t first_row, int64_t first) {
    const float* left = product.left + first_row * product.row_stride;
    const int64_t count = std::min<int64_t>(kColumns, product.columns - first);
    const std::byte* right[kColumns];
    Floats sums[kRows * kColumns];
    TENON_UNROLL
    for (int column = 0; column < kColumns; ++column) {
      // A column past the end repeats the last one, and is not stored.
      const int64_t number = first + std::min<int64_t>(column, count - 1);
      right[column] = product.right + number * product.right_stride;
      TENON_UNROLL
      for (int row = 0; row < kRows; ++row) {
        sums[row * kColumns + column] = splat(0.0F);
      }
    }
    const auto add = [&](int column, const std::byte* source, int64_t k) TENON_INLINE {
      const Floats factor = widen_unscaled<kType>(source);
      TENON_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Floats other = load(left + row * product.row_stride + k);
        sums[row * kColumns + column] = hn::MulAdd(other, factor, sums[row * kColumns + column]);
      }
    };
    int64_t k = 0;
    for (; k + kLanes <= product.depth; k += kLanes) {
      TENON_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        prefetch(right[column], k * kBytes + product.lookahead);
        add(column, right[column] + k * kBytes, k);
      }
    }
    if (k < product.depth) {
      alignas(kCacheLine) std::byte padded[kColumns][kCacheLine]{};
      for (int column = 0; column < kColumns; ++column) {
        std::memcpy(padded[column], right[column] + k * kBytes, (product.depth - k) * kBytes);
      }
      TENON_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        add(column, padded[column], k);
      }
    }
    float* target = product.sums + first_row * product.sum_row_stride + first;
    const int64_t sum_row_stride = product.sum_row_stride;
    TENON_UNROLL
    for (int four = 0; four < kRows * kColumns; four += 4) {
      const std::array<float, 4> totals = sum_four(sums + four);
      TENON_UNROLL
      for (int i = four; i < four + 4; ++i) {
        if (i % kColumns < count) {
          target[i / kColumns * sum_row_stride + i % kColumns] =
              totals[i - four] * kWideningFactor<kType>;
        }
      }
    }
  }

  static void run(const StreamProduct& product) {
    for (int64_t column = 0; column < product.columns; column += 4) {
      int64_t row = 0;
      for (; row + 4 <= product.rows; row += 4) {
        rows<4, 2>(product, row, column);
        if (column + 2 < product.columns) {
          rows<4, 2>(product, row, column + 2);
        }
      }
      if (row + 2 <= product.rows) {
        rows<2, 4>(product, row, column);
        row += 2;
      }
      if (row < product.rows) {
        rows<1, 4>(product, row, column);
      }
    }
  }
};

template <TenonType kType>
struct AddRows {
  static constexpr int kVectors = kLanes == kPanel ? 1 : 2;
  static constexpr int64_t kBytes = kTypeBytes<kType>;

  template <int kRows>
  static HWY_NOINLINE void rows(const StreamProduct& product, const float* scales,
                                int64_t first_row, int64_t column) {
    // Few sums would each wait for their last multiply-add, so steps of depth take turns.
    constexpr int kChains = 4 / kRows;
    const float* left = product.left + first_row * product.row_stride;
    const std::byte* right = product.right + column * kBytes;
    Floats sums[kChains * kRows * kVectors];
    TENON_UNROLL
    for (Floats& sum : sums) {
      sum = splat(0.0F);
    }
    const auto add = [&](int chain, int64_t k) TENON_INLINE {
      const std::byte* source = right + k * product.right_stride;
      prefetch(source, product.lookahead);
      Floats factors[kVectors];
      widen_unscaled<kType>(source, factors);
      TENON_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        TENON_UNROLL
        for (int row = 0; row < kRows; ++row) {
          Floats& sum = sums[(chain * kRows + row) * kVectors + vector];
          sum = hn::MulAdd(splat(left[row * product.row_stride + k]), factors[vector], sum);
        }
      }
    };
    int64_t k = 0;
    for (; k + kChains <= product.depth; k += kChains) {
      TENON_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        add(chain, k + chain);
      }
    }
    for (; kChains > 1 && k < product.depth; ++k) {
      add(0, k);
    }
    TENON_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      TENON_UNROLL
      for (int chain = 1; chain < kChains; ++chain) {
        sums[i] = sums[i] + sums[chain * kRows * kVectors + i];
      }
      const int64_t lane = column + i % kVectors * kLanes;
      float* target = product.sums + (first_row + i / kVectors) * product.sum_row_stride + lane;
      const Floats scale = scales != nullptr ? load(scales + lane) : splat(1.0F);
      store(hn::MulAdd(sums[i] * splat(kWideningFactor<kType>), scale, load(target)), target);
    }
  }

  static void run(const StreamProduct& product, const float* scales) {
    for (int64_t column = 0; column < product.columns; column += kVectors * kLanes) {
      int64_t row = 0;
      for (; row + 4 <= product.rows; row += 4) {
        rows<4>(product, scales, row, column);
      }
      if (row + 2 <= product.rows) {
        rows<2>(product, scales, row, column);
        row += 2;
      }
      if (row < product.rows) {
        rows<1>(product, scales, row, column);
      }
    }
  }
};

void dot_rows(const StreamProduct& product) { for_float_type<DotRows>(product.type, product); }

void add_rows(const StreamProduct& product, const float* scales) {
  for_float_type<AddRows>(product.type, product, scales);
}

void interleave(const float* rows, int64_t row_stride, int64_t depth, float* panel) {
  int64_t k = 0;
#if TENON_AVX2 || TENON_AVX512
  // Each half of a vector transposes four rows by four steps of depth.
  for (; k + 4 <= depth; k += 4) {
    for (int64_t row = 0; row < kPanel; row += 8) {
      const auto two_rows = [&](int64_t i) {
        const float* source = rows + (row + i) * row_stride + k;
        return _mm256_loadu2_m128(source + 4 * row_stride, source);
      };
      const __m256 low_ab = _mm256_unpacklo_ps(two_rows(0), two_rows(1));
      const __m256 high_ab = _mm256_unpackhi_ps(two_rows(0), two_rows(1));
      const __m256 low_cd = _mm256_unpacklo_ps(two_rows(2), two_rows(3));
      const __m256 high_cd = _mm256_unpackhi_ps(two_rows(2), two_rows(3));
      float* target = panel + k * kPanel + row;
      _mm256_storeu_ps(target, _mm256_shuffle_ps(low_ab, low_cd, 0x44));
      _mm256_storeu_ps(target + kPanel, _mm256_shuffle_ps(low_ab, low_cd, 0xee));
      _mm256_storeu_ps(target + 2 * kPanel, _mm256_shuffle_ps(high_ab, high_cd, 0x44));
      _mm256_storeu_ps(target + 3 * kPanel, _mm256_shuffle_ps(high_ab, high_cd, 0xee));
    }
  }
#endif
  for (; k < depth; ++k) {
    for (int64_t row = 0; row < kPanel; ++row) {
      std::memcpy(panel + k * kPanel + row, rows + row * row_stride + k, sizeof(float));
    }
  }
}

template <TenonType kType>
struct WidenPanel {
  static void run(const std::byte* source, int64_t stride, int64_t lookahead, int64_t depth,
                  const float* scales, float* panel) {
    for (int64_t k = 0; k < depth; ++k) {
      prefetch(source, k * stride + lookahead);
      Floats row[kPanel / kLanes];
      widen_unscaled<kType>(source + k * stride, row);
      TENON_UNROLL
      for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
        const Floats values = row[lane / kLanes] * splat(kWideningFactor<kType>);
        store(scales != nullptr ? values * load(scales + lane) : values, panel + k * kPanel + lane);
      }
    }
  }
};

void widen_panel(TenonType type, const std::byte* source, int64_t stride, int64_t lookahead,
                 int64_t depth, const float* scales, float* panel) {
  for_float_type<WidenPanel>(type, source, stride, lookahead, depth, scales, panel);
}

}  // namespace

const FloatKernels kFloatKernels{kTilePanels,
                                 multiply_tile<FloatArithmetic>,
                                 multiply_tile<PairArithmetic>,
                                 widen_pairs,
                                 dot_rows,
                                 add_rows,
                                 interleave,
                                 widen_panel};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
