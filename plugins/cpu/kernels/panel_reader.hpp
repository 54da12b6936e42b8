// Walks a packed panel of one format: to unpack it, or to multiply a few rows as it decodes.
#pragma once

#include <bit>

#include "kernels/formats.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {

constexpr int kVectorsInPanel = kPanel / kLanes;
/// Enough bytes under way to cover the latency of memory.
constexpr int64_t kLookahead = 2048;
/// The same for a lone stream, which computes less between its loads.
constexpr int64_t kLoneLookahead = 5120;
/// What one of several streams reads in its turn.
constexpr int64_t kTurnBytes = 256;

/// Adds the weights of group number `group` of a chunk, given their dot product with its codes.
template <int kGroup, bool kOffset>
HWY_INLINE Floats add_group(Floats sums, Floats dot, const Affine& affine, const ByteChunk& left,
                            int64_t group) {
  Floats weighted = dot * affine.scale;
  if constexpr (kOffset) {
    const float total = kGroup == kByteGroup ? left.sums[group] : left.half_sums[group];
    weighted = hn::MulAdd(affine.offset, splat(total), weighted);
  }
  return hn::MulAdd(weighted, splat(left.scales[kGroup == kByteGroup ? group : group >> 1]), sums);
}

/// The same for codes that are `kZero` too large, or that have a minimum.
template <int kGroup, int kZero>
HWY_INLINE Floats add_group(Floats sums, Floats dot, const Affine& affine, const ShortChunk& left,
                            int64_t group) {
  const Floats scale = splat(left.scales[kGroup == kByteGroup ? group : group >> 1]);
  const float total = kGroup == kByteGroup ? left.sums[group] : left.half_sums[group];
  if constexpr (kZero > 0) {
    return hn::MulAdd(hn::MulSub(dot, scale, splat(total) * splat(float{kZero})), affine.scale,
                      sums);
  } else if constexpr (kZero == kHasMinimum) {
    sums = hn::MulAdd(affine.offset, splat(total), sums);
  }
  return hn::MulAdd(dot * scale, affine.scale, sums);
}

/// Walks along the block scales of a scaled scheme.
class BlockScales {
 public:
  BlockScales() = default;
  HWY_INLINE BlockScales(const PackedPanel& panel, int64_t first)
      : panel_(&panel),
        next_(panel.extras + first / panel.block * kPanel * panel.scale_bytes),
        remaining_(-(first % panel.block)) {}

  /// Moves on to the next `count` values, which share a scale.
  HWY_INLINE void advance(int64_t count) {
    if (remaining_ <= 0) {
      prefetch(next_, kLookahead / 4);
      TENON_UNROLL
      for (int vector = 0; vector < kVectorsInPanel; ++vector) {
        scales_[vector] = read(vector * kLanes) * splat(panel_->tensor_scale);
      }
      next_ += kPanel * panel_->scale_bytes;
      remaining_ += panel_->block;
    }
    remaining_ -= count;
  }
  HWY_INLINE Floats operator[](int vector) const { return scales_[vector]; }

 private:
  HWY_INLINE Floats read(int64_t lane) const {
    switch (panel_->scale_type) {
      case TENON_TYPE_F8_E4M3:
        return widen<TENON_TYPE_F8_E4M3>(next_ + lane);
      case TENON_TYPE_E8M0:
        return widen<TENON_TYPE_E8M0>(next_ + lane);
      case TENON_TYPE_F16:
        return widen<TENON_TYPE_F16>(next_ + lane * 2);
      case TENON_TYPE_BF16:
        return widen<TENON_TYPE_BF16>(next_ + lane * 2);
      case TENON_TYPE_F32:
        return widen<TENON_TYPE_F32>(next_ + lane * 4);
      default:
        return splat(1.0F);
    }
  }

  const PackedPanel* panel_ = nullptr;
  const std::byte* next_ = nullptr;
  int64_t remaining_ = 0;
  Floats scales_[kVectorsInPanel]{};
};

template <class Format>
struct PanelReader {
  static constexpr int kGroup = Format::kGroup;
  static constexpr int kWords = kGroup / 4;
  static constexpr bool kRaised = Format::kLargest == kSignedCodes && kOffsetSignedCodes;
  static constexpr bool kOffset = Format::kLargest != kSignedCodes || kRaised;
  static constexpr int kChain = chain_length(Format::kLargest, kWords);
  static constexpr int64_t kStepBytes = Format::kWords * kCacheLine;
  static constexpr CodeLayout kLayout{kGroup, kRaised ? 128 : std::max(Format::kZero, 0),
                                      Format::kZero == kHasMinimum};

  /// It pays for Q4_K and Q5_K, whose scales take many shifts. Other formats gain little for the
  /// time that it takes to compile.
  static constexpr bool kUnrollsUnpacking = Format::kZero == kHasMinimum && kGroup == kByteGroup;

  static constexpr int64_t steps_in(int64_t bytes) { return (bytes + kStepBytes - 1) / kStepBytes; }

  static HWY_INLINE Ints codes(const Format& format, int group, int word) {
    const Ints stored = format.codes(group, word);
    return kRaised ? hn::Xor(stored, splat(static_cast<int32_t>(0x80808080))) : stored;
  }

  static HWY_INLINE const int32_t* words_of(const PackedPanel& panel, int64_t step) {
    return reinterpret_cast<const int32_t*>(panel.codes) + step * Format::kWords * kPanel;
  }

  static HWY_INLINE const std::byte* extras_of(const PackedPanel& panel, int64_t step) {
    return panel.extras + step * Format::kExtraBytes * kPanel;
  }

  static HWY_INLINE Format open(const int32_t* words, const std::byte* extras, int vector) {
    return {words + vector * kLanes, extras + vector * kLanes * Format::kExtraBytes};
  }

  static HWY_INLINE Affine affine_of(const Format& format, int group, Floats block_scale) {
    Affine affine = format.affine(group);
    if constexpr (Format::kScaled) {
      affine = {affine.scale * block_scale, affine.offset * block_scale};
    }
    return kRaised ? centred(affine.scale, 128) : affine;
  }

  /// Adds a group of a step times group number `number` of a chunk.
  static HWY_INLINE Floats add_products(Floats sums, const Format& format, int group,
                                        const Affine& affine, const ByteChunk& chunk,
                                        int64_t number) {
    ByteDot<kChain> dot{};
    TENON_UNROLL
    for (int word = 0; word < kWords; ++word) {
      dot.add(word, codes(format, group, word),
              splat_word(chunk.codes + number * kGroup + word * 4));
    }
    return add_group<kGroup, kOffset>(sums, to_floats(dot.total()), affine, chunk, number);
  }

  static HWY_INLINE Floats add_products(Floats sums, const Format& format, int group,
                                        const Affine& affine, const ShortChunk& chunk,
                                        int64_t number) {
    ByteDot<kChain, ShortChunk::kBase> high{};
    ByteDot<kChain> low{};
    TENON_UNROLL
    for (int word = 0; word < kWords; ++word) {
      const Ints weights = codes(format, group, word);
      high.add(word, weights, splat_word(chunk.split[0] + number * kGroup + word * 4));
      low.add(word, weights, splat_word(chunk.split[1] + number * kGroup + word * 4));
    }
    const Floats dot = to_floats(high.total() + low.total());
    return add_group<kGroup, kRaised ? 128 : Format::kZero>(sums, dot, affine, chunk, number);
  }

  /// Each group of each vector fetches its share of a later step's lines, in their order in memory.
  static HWY_INLINE void prefetch_share(const int32_t* words, int64_t ahead, int vector,
                                        int group) {
    constexpr int kGroups = Format::kValues / kGroup;
    constexpr int kShare = (Format::kWords + kVectorsInPanel - 1) / kVectorsInPanel;
    const int first = group * kShare / kGroups;
    const int64_t own = ahead * kStepBytes + vector * kShare * kCacheLine;
    TENON_UNROLL
    for (int line = 0; line < (kShare + kGroups - 1) / kGroups; ++line) {
      prefetch(words, own + (first + line) * kCacheLine);
    }
  }

  /// Calls `visit(vector, format, group in the step, group in the range, affine)` for a range of
  /// at most a chunk, and prefetches `ahead` steps further on. Unrolling the groups of a step turns
  /// their shifts into constants.
  template <bool kUnrolled, class Visit>
  static HWY_INLINE void walk(const PackedPanel& panel, int64_t first, int64_t depth, int64_t ahead,
                              BlockScales& scales, Visit visit) {
    constexpr int kGroups = Format::kValues / kGroup;
    const int32_t* words = words_of(panel, first / Format::kValues);
    const std::byte* extras = extras_of(panel, first / Format::kValues);
    for (int64_t step = 0; step < depth / Format::kValues; ++step) {
      const auto decode = [&](const Format& format, int vector, int group) TENON_INLINE {
        prefetch_share(words, ahead, vector, group);
        visit(vector, format, group, step * kGroups + group,
              affine_of(format, group, scales[vector]));
      };
      if constexpr (Format::kScaled) {
        for (int group = 0; group < kGroups; ++group) {
          scales.advance(kGroup);
#pragma GCC unroll 2
          for (int vector = 0; vector < kVectorsInPanel; ++vector) {
            decode(open(words, extras, vector), vector, group);
          }
        }
      } else if constexpr (kUnrolled && kGroups > 1) {
        for (int vector = 0; vector < kVectorsInPanel; ++vector) {
          const Format format = open(words, extras, vector);
          TENON_UNROLL
          for (int group = 0; group < kGroups; ++group) {
            decode(format, vector, group);
          }
        }
      } else {
#pragma GCC unroll 2
        for (int vector = 0; vector < kVectorsInPanel; ++vector) {
          const Format format = open(words, extras, vector);
          for (int group = 0; group < kGroups; ++group) {
            decode(format, vector, group);
          }
        }
      }
      if constexpr (Format::kExtraBytes > 0) {
        // A product that prefetches for itself asks only for codes.
        const int64_t steps = kUnrolled ? ahead : std::max(ahead, kChunk / Format::kValues);
        prefetch(extras, steps * Format::kExtraBytes * kPanel);
      }
      words += Format::kWords * kPanel;
      extras += Format::kExtraBytes * kPanel;
    }
  }

  static void unpack(const PackedPanel& panel, int64_t first, int64_t depth, bool streams,
                     BytePanel& target) {
    BlockScales scales(panel, Format::kScaled ? first : 0);
    walk<kUnrollsUnpacking>(panel, first, depth, streams ? steps_in(kLookahead) : 0, scales,
                            [&](int vector, const Format& format, int group, int64_t number,
                                const Affine& affine) TENON_INLINE {
                              TENON_UNROLL
                              for (int word = 0; word < kWords; ++word) {
                                store(codes(format, group, word),
                                      target.codes[number * kWords + word] + vector * kLanes);
                              }
                              store(affine.scale, target.scales[number] + vector * kLanes);
                              if constexpr (kOffset) {
                                store(affine.offset, target.offsets[number] + vector * kLanes);
                              }
                            });
  }

  /// Adds the refined groups of the chunk that starts at `first`.
  static HWY_NOINLINE void refine_row(const PackedPanel& panel, int64_t first,
                                      const ByteChunk& chunk, float* target) {
    for (uint32_t rest = chunk.refined; rest != 0; rest &= rest - 1) {
      const int64_t start = std::countr_zero(rest) * kByteGroup;
      const int64_t step = (first + start) / Format::kValues;
      BlockScales scales(panel, Format::kScaled ? first + start : 0);
      for (int64_t k = start; k < start + kByteGroup; k += kGroup) {
        const auto group = static_cast<int>(k % Format::kValues / kGroup);
        if constexpr (Format::kScaled) {
          scales.advance(kGroup);
        }
        for (int vector = 0; vector < kVectorsInPanel; ++vector) {
          const Format format = open(words_of(panel, step), extras_of(panel, step), vector);
          float* sums = target + vector * kLanes;
          store(add_products(load(sums), format, group, affine_of(format, group, scales[vector]),
                             *chunk.errors, k / kGroup),
                sums);
        }
      }
    }
  }

  /// Adds `depth` values of a panel, from `first` on, times the part of `chunk` that matches them.
  template <class Chunk>
  static HWY_INLINE void take_turn(const PackedPanel& panel, int64_t first, int64_t depth,
                                   int64_t ahead, BlockScales& scales, const Chunk* chunk,
                                   float* target) {
    const int64_t skipped = Format::kValues == kChunk ? 0 : first % kChunk / kGroup;
    Floats sums[kVectorsInPanel];
    TENON_UNROLL
    for (int vector = 0; vector < kVectorsInPanel; ++vector) {
      sums[vector] = load(target + vector * kLanes);
    }
    const auto add = [&](int vector, const Format& format, int group, int64_t number,
                         const Affine& affine) TENON_INLINE {
      if constexpr (Format::kValues == kChunk) {
        // Else the compiler copies the whole chunk to the stack, to share it among vectors.
        asm volatile("" : "+r"(chunk));
      }
      sums[vector] = add_products(sums[vector], format, group, affine, *chunk, skipped + number);
    };
    walk<true>(panel, first, depth, ahead, scales, add);
    TENON_UNROLL
    for (int vector = 0; vector < kVectorsInPanel; ++vector) {
      store(sums[vector], target + vector * kLanes);
    }
  }

  template <class Chunk>
  static void stream(const PackedProduct<Chunk>& product) {
    constexpr bool kBytes = std::is_same_v<Chunk, ByteChunk>;
    constexpr int64_t kShortTurn = steps_in(kTurnBytes) * Format::kValues;
    static_assert(kChunk % kShortTurn == 0);
    const auto [left, stride, wanted_rows, panels, count, depth, sums, sum_stride] = product;
    const int64_t rows = kBytes ? 1 : wanted_rows;
    const int64_t turn = count == 1 ? kChunk : kShortTurn;
    const int64_t steps = depth / Format::kValues;
    const int64_t lead = steps_in(count == 1 ? kLoneLookahead : 2 * kLookahead / count);
    BlockScales scales[kBytes ? 1 : kMostSplitRows][kMostStreams];
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t panel = 0; Format::kScaled && panel < count; ++panel) {
        scales[row][panel] = BlockScales(panels[panel], 0);
      }
      std::fill_n(sums + row * sum_stride, count * kPanel, 0.0F);
    }
    for (int64_t start = 0; start < depth; start += kChunk) {
      const Chunk* chunk = left + start / kChunk * stride;
      const int64_t end = std::min(start + kChunk, depth);
      for (int64_t first = start; first < end; first += turn) {
        // Past its panel's end, a stream goes on in the next call's panels.
        const int64_t ahead =
            lead + (first / Format::kValues + lead < steps ? 0 : (count - 1) * steps);
        const int64_t length = Format::kValues == kChunk ? kChunk : std::min(turn, end - first);
        for (int64_t panel = 0; panel < count; ++panel) {
          for (int64_t row = 0; row < rows; ++row) {
            take_turn(panels[panel], first, length, ahead, scales[row][panel], chunk + row,
                      sums + row * sum_stride + panel * kPanel);
          }
        }
      }
      if constexpr (kBytes) {
        for (int64_t panel = 0; chunk->refined != 0 && panel < count; ++panel) {
          refine_row(panels[panel], start, *chunk, sums + panel * kPanel);
        }
      }
    }
  }
};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
