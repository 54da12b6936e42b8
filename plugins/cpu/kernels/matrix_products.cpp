// Products of quantized weights and many rows, on AMX. A chunk of weights is decoded once for all
// rows, so that no scale is left in the inner loop.
//
// One BF16 has too few bits for a model's outliers, so each factor becomes two, and a w is taken as
// a0 w0 + a1 w1. With `~` for rounding to BF16:
//
//   a0 = ~(a 31/32)     a1 = ~(32 (a - a0))
//   w0 = ~w             w1 = ~(w - w0 31/32)
//
// The second product has a 32nd of the size, and makes up for the roundings of the first. Its own
// roundings count a 32nd as much. So about 13 bits are right, where F16 has 11. High and low halves
// would give 16, but in three products.
#include "kernels/peaks.hpp"
#include "kernels/prefetcher.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {
namespace {

constexpr int32_t kHighHalf = ~0xffff;
/// Half of the last place of a BF16, in a float's bits.
constexpr int32_t kHalfUnit = 0x8000;
/// The first product's share of the whole.
constexpr float kShare = 31.0F / 32;
constexpr int64_t kBlockRows = 2 * kMatrixRows;
/// The tile products of one group of a block of rows.
constexpr int kSlices = 8;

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
  return from_bits(masked(bits_of(values) + splat(kHalfUnit), kHighHalf));
}

HWY_INLINE void store_bf16(Floats values, uint16_t* target) {
  const hn::Rebind<int16_t, IntTag> halves;
  hn::StoreU(hn::DemoteTo(halves, hn::ShiftRight<16>(bits_of(values))), halves,
             reinterpret_cast<int16_t*>(target));
}

GroupMask round_chunk(const float* values, Bf16Group* target, int64_t stride) {
  // Other cores hold these lines, and stores alone would claim them one at a time.
  for (int64_t group = 0; group < kGroupsInChunk; ++group) {
    __builtin_prefetch(target[group * stride].parts[0], 1);
    __builtin_prefetch(target[group * stride].parts[1], 1);
  }
  GroupMask left_out = 0;
  for (int64_t group = 0; group < kGroupsInChunk; ++group) {
    const float peak = peak_of_group(values + group * kByteGroup);
    const bool rounds = may_round(peak, kLargestPeak);
    left_out |= static_cast<GroupMask>(!rounds && peak != 0 ? 1U << group : 0U);
    TENON_UNROLL
    for (int64_t k = 0; k < kByteGroup; k += kLanes) {
      const Floats whole = rounds ? load(values + group * kByteGroup + k) : splat(0.0F);
      const Floats first = nearest_bf16(whole * splat(kShare));
      const Floats second = nearest_bf16((whole - first) * splat(1 / (1 - kShare)));
      store_bf16(first, target[group * stride].parts[0] + k);
      store_bf16(second, target[group * stride].parts[1] + k);
    }
  }
  return left_out;
}

/// A group of two panels as tiles, in which a word holds two neighbours in depth.
struct alignas(64) WeightTiles {
  int32_t parts[2][2][kByteGroup / 2][kPanel];  // by part, and then by panel
};

/// The indices that move `bytes`, which count within a word, to the start of every word.
HWY_INLINE __m512i byte_indices(uint32_t bytes) {
  const auto at = [bytes](uint32_t word) { return static_cast<int>(bytes + word * 0x04040404U); };
  return _mm512_set4_epi32(at(3), at(2), at(1), at(0));
}

HWY_INLINE Ints join_high_halves(Ints first, Ints second) {
  return Ints{
      _mm512_mask_shuffle_epi8(second.raw, 0x3333333333333333, first.raw, byte_indices(0x0302))};
}

/// Turns the unsigned codes of two panels, as the VNNI tier unpacks them, into tiles.
class Decoder {
 public:
  HWY_INLINE Decoder(const BytePanel* panels, const CodeLayout& layout)
      : panels_(panels),
        zero_(layout.zero),
        has_minimum_(layout.has_minimum),
        halves_(layout.group < kByteGroup ? 1 : 0) {}

  /// Takes one of the kSlices slices of a group.
  HWY_INLINE void decode(int64_t group, int slice, WeightTiles& target) const {
    constexpr int kWords = 2 * kByteGroup / 4 / kSlices;
    const int panel = slice / (kSlices / 2);
    const int first = slice % (kSlices / 2) * kWords;
    const int64_t own = (group << halves_) + (first / 4 & halves_);
    const Floats scale = load(panels_[panel].scales[own]);
    const Floats offset{
        _mm512_maskz_load_ps(has_minimum_ ? 0xffff : 0, panels_[panel].offsets[own])};
    TENON_UNROLL
    for (int pair = 2 * first; pair < 2 * (first + kWords); ++pair) {
      const Ints codes = load(panels_[panel].codes[group * kByteGroup / 4 + pair / 2]);
      Ints parts[2][2];
      TENON_UNROLL
      for (int i = 0; i < 2; ++i) {
        const Floats weight = hn::MulAdd(value_of(codes, pair % 2 * 2 + i), scale, offset);
        parts[0][i] = bits_of(nearest_bf16(weight));
        parts[1][i] = bits_of(hn::NegMulAdd(from_bits(parts[0][i]), splat(kShare), weight)) +
                      splat(kHalfUnit);
      }
      store(join_high_halves(parts[0][0], parts[0][1]), target.parts[0][panel][pair]);
      store(join_high_halves(parts[1][0], parts[1][1]), target.parts[1][panel][pair]);
    }
  }

 private:
  /// A byte of each word, less the zero. As the last byte of the float 2^23, it adds its value.
  HWY_INLINE Floats value_of(Ints codes, int byte) const {
    constexpr float kBase = 0x1p23F;
    const Ints raised{_mm512_mask_shuffle_epi8(bits_of(splat(kBase)).raw, 0x1111111111111111,
                                               codes.raw, byte_indices(byte))};
    return from_bits(raised) - splat(kBase + static_cast<float>(zero_));
  }

  const BytePanel* panels_;
  int zero_;
  bool has_minimum_;
  int halves_;  // 1 if each half of a group has its own scale
};

/// Asks for a slice of one factor's four tiles. A tile that is loaded from the second-level cache
/// holds up all the others.
HWY_INLINE void prefetch_slice(const void* base, int64_t offset, int slice) {
  constexpr int64_t kLines = sizeof(WeightTiles) / kCacheLine / kSlices;
  TENON_UNROLL
  for (int64_t line = slice * kLines; line < (slice + 1) * kLines; ++line) {
    prefetch(base, offset + line * kCacheLine);
  }
}

// Tiles 0 and 1 hold the sums of the upper rows, 2 and 3 those of the lower ones, 4 and 5 their
// activations, and 6 and 7 the weights of the two panels. The instructions take only literals.

/// It calls `meanwhile(slice)` kSlices times, for work that the vector units do in the meantime.
template <bool kLower, class Meanwhile>
HWY_INLINE void add_group(const Bf16Group* left, const WeightTiles& weights, Meanwhile meanwhile) {
  order_memory();
  TENON_UNROLL
  for (int part = 0; part < 2; ++part) {
    _tile_stream_loadd(4, left->parts[part], sizeof(Bf16Group));
    _tile_loadd(6, weights.parts[part][0], kCacheLine);
    _tile_dpbf16ps(0, 4, 6);
    meanwhile(4 * part);
    _tile_loadd(7, weights.parts[part][1], kCacheLine);
    _tile_dpbf16ps(1, 4, 7);
    meanwhile(4 * part + 1);
    if constexpr (kLower) {
      _tile_stream_loadd(5, left[kMatrixRows].parts[part], sizeof(Bf16Group));
      _tile_dpbf16ps(2, 5, 6);
    }
    meanwhile(4 * part + 2);
    if constexpr (kLower) {
      _tile_dpbf16ps(3, 5, 7);
    }
    meanwhile(4 * part + 3);
  }
}

/// Takes one tile of rows, or two with `kLower`. The first rows decode the weights, a group ahead.
template <bool kLower, bool kDecodes>
HWY_INLINE void multiply_rows(const Bf16Product& product, int64_t stride, int64_t row,
                              const Decoder& decoder, WeightTiles* weights, Prefetcher& upcoming) {
  const int64_t groups = product.depth / kByteGroup;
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
  for (int64_t group = 0; group < groups; ++group) {
    const Bf16Group* left = product.left + group * stride + row;
    const int64_t next = group + 1 < groups ? stride : kBlockRows - group * stride;
    add_group<kLower>(left, weights[group], [&](int slice) TENON_INLINE {
      prefetch_slice(left, next * int64_t{sizeof(Bf16Group)}, slice);
      if (slice % 2 == 0) {
        upcoming.take_turn();
      }
      if (kDecodes && group + 1 < groups) {
        decoder.decode(group + 1, slice, weights[group + 1]);
      }
      if constexpr (!kDecodes) {
        prefetch_slice(weights + (group + 1) % kGroupsInChunk, 0, slice);
      }
    });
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
  WeightTiles weights[kGroupsInChunk];
  const int64_t blocks = tiles_of(product.rows, kBlockRows) * (product.depth / kByteGroup);
  Prefetcher prefetcher(upcoming, weights, blocks * kSlices / 2);
  const Decoder decoder(product.panels, layout);
  TENON_UNROLL
  for (int slice = 0; slice < kSlices; ++slice) {
    decoder.decode(0, slice, weights[0]);
  }
  if (product.rows > kMatrixRows) {
    multiply_rows<true, true>(product, stride, 0, decoder, weights, prefetcher);
  } else {
    multiply_rows<false, true>(product, stride, 0, decoder, weights, prefetcher);
  }
  for (int64_t row = kBlockRows; row < product.rows; row += kBlockRows) {
    if (product.rows - row > kMatrixRows) {
      multiply_rows<true, false>(product, stride, row, decoder, weights, prefetcher);
    } else {
      multiply_rows<false, false>(product, stride, row, decoder, weights, prefetcher);
    }
  }
}

}  // namespace

const MatrixKernels kMatrixKernels{round_chunk, acquire, release, multiply};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
