// Products of quantized weights and many rows, on AMX. A chunk of weights is decoded once for all
// rows, so that no scale is left in the inner loop.
//
// One BF16 has too few bits for a model's outliers, so each factor is the sum of a high and a low
// one. Of their four products, that of the two low ones is too small to count.
#include "kernels/peaks.hpp"
#include "kernels/prefetcher.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {
namespace {

constexpr int32_t kHighHalf = ~0xffff;

/// The operand of LDTILECFG, with eight tiles of the full size.
struct alignas(64) TileConfiguration {
  uint8_t palette = 1;
  uint8_t reserved[15]{};
  uint16_t row_bytes[16]{64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16]{16, 16, 16, 16, 16, 16, 16, 16};
};

void acquire() {
  static constexpr TileConfiguration kConfiguration;
  _tile_loadconfig(&kConfiguration);
}

void release() { _tile_release(); }

/// GCC does not know that the loads and stores of tiles touch memory.
HWY_INLINE void order_memory() { asm volatile("" ::: "memory"); }

HWY_INLINE Floats nearest_bf16(Floats values) {
  return from_bits(masked(bits_of(values) + splat(0x8000), kHighHalf));
}

HWY_INLINE void store_bf16(Floats values, uint16_t* target) {
  const hn::Rebind<int16_t, IntTag> halves;
  hn::StoreU(hn::DemoteTo(halves, hn::ShiftRight<16>(bits_of(values))), halves,
             reinterpret_cast<int16_t*>(target));
}

GroupMask round_chunk(const float* values, Bf16Group* target, int64_t stride) {
  GroupMask left_out = 0;
  for (int64_t group = 0; group < kGroupsInChunk; ++group) {
    const float peak = peak_of_group(values + group * kByteGroup);
    const bool rounds = may_round(peak, kLargestPeak);
    left_out |= static_cast<GroupMask>(!rounds && peak != 0 ? 1U << group : 0U);
    TENON_UNROLL
    for (int64_t k = 0; k < kByteGroup; k += kLanes) {
      const Floats whole = rounds ? load(values + group * kByteGroup + k) : splat(0.0F);
      const Floats high = nearest_bf16(whole);
      store_bf16(high, target[group * stride].high + k);
      store_bf16(nearest_bf16(whole - high), target[group * stride].low + k);
    }
  }
  return left_out;
}

/// A group of a panel as two tiles, in which a word holds two neighbours in depth.
struct alignas(64) WeightTiles {
  int32_t high[kByteGroup / 2][kPanel];
  int32_t low[kByteGroup / 2][kPanel];
};

/// The indices that move `bytes`, which count within a word, to the start of every word.
HWY_INLINE __m512i byte_indices(uint32_t bytes) {
  const auto at = [bytes](uint32_t word) { return static_cast<int>(bytes + word * 0x04040404U); };
  return _mm512_set4_epi32(at(3), at(2), at(1), at(0));
}

HWY_INLINE Ints join_high_halves(Floats first, Floats second) {
  return Ints{_mm512_mask_shuffle_epi8(bits_of(second).raw, 0x3333333333333333, bits_of(first).raw,
                                       byte_indices(0x0302))};
}

/// The codes are unsigned and have offsets, as the VNNI tier unpacks them.
HWY_INLINE void decode_group(const BytePanel& panel, int64_t group, bool short_groups,
                             WeightTiles& target) {
  constexpr uint32_t kThreeZeros = 0x80808000;
  TENON_UNROLL
  for (int word = 0; word < kByteGroup / 4; ++word) {
    const int64_t own = short_groups ? 2 * group + word / 4 : group;
    const Floats scale = load(panel.scales[own]);
    const Floats offset = load(panel.offsets[own]);
    const Ints codes = load(panel.codes[group * kByteGroup / 4 + word]);
    Floats whole[4];
    Floats low[4];
    TENON_UNROLL
    for (int byte = 0; byte < 4; ++byte) {
      const Ints code =
          byte == 0 ? masked(codes, 255)
                    : Ints{_mm512_shuffle_epi8(codes.raw, byte_indices(kThreeZeros + byte))};
      whole[byte] = hn::MulAdd(to_floats(code), scale, offset);
      low[byte] = whole[byte] - from_bits(masked(bits_of(whole[byte]), kHighHalf));
    }
    TENON_UNROLL
    for (int pair = 0; pair < 2; ++pair) {
      store(join_high_halves(whole[2 * pair], whole[2 * pair + 1]), target.high[2 * word + pair]);
      store(join_high_halves(low[2 * pair], low[2 * pair + 1]), target.low[2 * word + pair]);
    }
  }
}

// Tiles 0 and 1 hold the sums of the upper rows, 2 and 3 those of the lower ones, 4 and 5 their
// activations, and 6 and 7 the weights of the two panels. The instructions take only literals.

/// Each of the three products changes the tiles of one factor alone.
template <bool kLower>
HWY_INLINE void add_group(const Bf16Group* left, const WeightTiles (&weights)[2]) {
  constexpr int64_t kLeftStride = sizeof(Bf16Group);
  _tile_stream_loadd(4, left->low, kLeftStride);
  _tile_loadd(6, weights[0].high, kCacheLine);
  _tile_dpbf16ps(0, 4, 6);
  _tile_loadd(7, weights[1].high, kCacheLine);
  _tile_dpbf16ps(1, 4, 7);
  if constexpr (kLower) {
    _tile_stream_loadd(5, left[kMatrixRows].low, kLeftStride);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }

  _tile_stream_loadd(4, left->high, kLeftStride);
  _tile_dpbf16ps(0, 4, 6);
  _tile_dpbf16ps(1, 4, 7);
  if constexpr (kLower) {
    _tile_stream_loadd(5, left[kMatrixRows].high, kLeftStride);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }

  _tile_loadd(6, weights[0].low, kCacheLine);
  _tile_dpbf16ps(0, 4, 6);
  if constexpr (kLower) {
    _tile_dpbf16ps(2, 5, 6);
  }
  _tile_loadd(7, weights[1].low, kCacheLine);
  _tile_dpbf16ps(1, 4, 7);
  if constexpr (kLower) {
    _tile_dpbf16ps(3, 5, 7);
  }
}

/// Takes one tile of rows, or two with `kLower`. It calls `before(group)` ahead of each group.
template <bool kLower, class Before>
HWY_INLINE void multiply_rows(const Bf16Product& product, int64_t stride, int64_t row,
                              const WeightTiles (*weights)[2], Before before) {
  const int64_t sum_bytes = product.sum_row_stride * 4;
  float* upper = product.sums + row * product.sum_row_stride;
  float* lower = upper + (kLower ? kMatrixRows * product.sum_row_stride : 0);
  if (product.accumulate) {
    _tile_loadd(0, upper, sum_bytes);
    _tile_loadd(1, upper + kPanel, sum_bytes);
    if constexpr (kLower) {
      _tile_loadd(2, lower, sum_bytes);
      _tile_loadd(3, lower + kPanel, sum_bytes);
    }
  } else {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
  }
  for (int64_t group = 0; group < product.depth / kByteGroup; ++group) {
    before(group);
    order_memory();
    add_group<kLower>(product.left + group * stride + row, weights[group]);
  }
  _tile_stored(0, upper, sum_bytes);
  _tile_stored(1, upper + kPanel, sum_bytes);
  if constexpr (kLower) {
    _tile_stored(2, lower, sum_bytes);
    _tile_stored(3, lower + kPanel, sum_bytes);
  }
  order_memory();
}

void multiply(const Bf16Product& product, int64_t stride, const CodeLayout& layout,
              const Upcoming& upcoming) {
  constexpr int64_t kTurnsInGroup = 4;
  const int64_t groups = product.depth / kByteGroup;
  const int64_t blocks = (product.rows + 2 * kMatrixRows - 1) / (2 * kMatrixRows);
  WeightTiles weights[kGroupsInChunk][2];
  Prefetcher prefetcher(upcoming, weights, blocks * groups * kTurnsInGroup);
  const auto decode = [&](int64_t group) TENON_INLINE {
    for (int panel = 0; panel < 2; ++panel) {
      decode_group(product.panels[panel], group, layout.group < kByteGroup, weights[group][panel]);
    }
  };
  decode(0);
  for (int64_t row = 0; row < product.rows; row += 2 * kMatrixRows) {
    // The vectors decode the next group while the tiles multiply this one.
    const auto before = [&](int64_t group) TENON_INLINE {
      TENON_UNROLL
      for (int turn = 0; turn < kTurnsInGroup; ++turn) {
        prefetcher.take_turn();
      }
      if (row == 0 && group + 1 < groups) {
        decode(group + 1);
      }
    };
    if (product.rows - row > kMatrixRows) {
      multiply_rows<true>(product, stride, row, weights, before);
    } else {
      multiply_rows<false>(product, stride, row, weights, before);
    }
  }
}

}  // namespace

const MatrixKernels kMatrixKernels{round_chunk, acquire, release, multiply};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
