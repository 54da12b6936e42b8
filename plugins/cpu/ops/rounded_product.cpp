// Products of quantized weights and rounded activations.
#include <bit>
#include <functional>

#include "ops/product.hpp"

namespace tenon::cpu {
namespace {

constexpr int64_t kMostPanels = kTileColumns / kPanel;

class RoundedProduct {
 public:
  RoundedProduct(const Tier& tier, const Tile& tile, const Panels& panels)
      : tier_(tier), tile_(tile), panels_(panels) {}

  void multiply() const {
    if (left_.rounding == Rounding::kBytes && left_.count == 1 &&
        kernels_.stream_bytes != nullptr) {
      stream(kernels_.stream_bytes);
    } else if (left_.rounding == Rounding::kBytes) {
      for_unpacked<ByteChunk>(kChunk, left_.few, kernels_.multiply);
    } else if (left_.rounding == Rounding::kSplitShorts) {
      stream(kernels_.stream_shorts);
    } else if (left_.rounding == Rounding::kBf16Pairs) {
      const MatrixKernels& matrices = *tier_.matrices;
      matrices.acquire();
      for_unpacked<Bf16Group>(
          kByteGroup, false, [&](const Bf16Product& product, const Upcoming& upcoming) {
            matrices.multiply(product, left_.rounded_stride, kernels_.layout, upcoming);
          });
      matrices.release();
    } else {
      for_unpacked<ShortChunk>(kChunk, left_.few,
                               [&](const ShortProduct& product, const Upcoming& upcoming) {
                                 tier_.shorts.multiply(product, kernels_.layout, upcoming);
                               });
    }
    if (left_.rounding != Rounding::kBytes) {
      add_left_out();
    }
  }

 private:
  /// Multiplies, as floats, the groups that rounding has left out.
  void add_left_out() const {
    if (std::none_of(left_.left_out, left_.left_out + left_.count * left_.chunks,
                     std::identity())) {
      return;
    }
    for (int64_t chunk = 0; chunk < left_.chunks; ++chunk) {
      GroupMask groups = 0;
      for (int64_t row = 0; row < left_.count; ++row) {
        groups |= left_.left_out[row * left_.chunks + chunk];
      }
      for (int64_t panel = 0; groups != 0 && panel < panels_.count; panel += width_) {
        add_groups(panel, chunk, groups);
      }
    }
  }

  template <class Chunk>
  void stream(void (*kernel)(const PackedProduct<Chunk>&)) const {
    for_pieces({0, panels_.count}, tile_.streams, [&](Range some) {
      PackedPanel packed[kMostStreams];
      for (int64_t i = 0; i < some.count; ++i) {
        packed[i] = panels_[some.first + i];
      }
      kernel({.left = left_.part<Chunk>(0),
              .chunk_stride = left_.rounded_stride,
              .rows = left_.count,
              .panels = packed,
              .panel_count = some.count,
              .depth = depth_,
              .sums = tile_.sums + some.first * kPanel,
              .sum_row_stride = tile_.sum_stride});
    });
  }

  void unpack(int64_t panel, Range depth, bool streams, BytePanel* target) const {
    for (int64_t i = 0; i < width_; ++i) {
      // A last panel without a partner comes twice.
      kernels_.unpack(panels_[std::min(panel + i, panels_.count - 1)], depth.first, depth.count,
                      streams, target[i]);
    }
  }

  /// Calls `multiply(product, upcoming)` for each chunk of each few panels. A `Part` holds
  /// `part_size` activations. With `streams` the unpacking prefetches, and else the product does.
  template <class Part, class Multiply>
  void for_unpacked(int64_t part_size, bool streams, Multiply multiply) const {
    BytePanel unpacked[kMostPanels];
    // A few rows stay cached whole, and let each panel stream. Of more rows, one chunk does.
    for_pieces({0, depth_}, left_.few && streams ? depth_ : kChunk, [&](Range stripe) {
      for_pieces({0, panels_.count}, width_, [&](Range some) {
        for_pieces(stripe, kChunk, [&](Range chunk) {
          unpack(some.first, chunk, streams, unpacked);
          multiply({.left = left_.part<Part>(chunk.first / part_size),
                    .panels = unpacked,
                    .sums = tile_.sums + some.first * kPanel,
                    .sum_row_stride = tile_.sum_stride,
                    .rows = left_.count,
                    .depth = chunk.count,
                    .accumulate = chunk.first > 0},
                   streams ? Upcoming{} : panels_.after(some, chunk));
        });
      });
    });
  }

  void add_groups(int64_t panel, int64_t chunk, GroupMask groups) const {
    const int64_t step = panels_.layout.format().step;
    const int64_t first = std::countr_zero(groups) * kByteGroup / step * step;
    const int64_t end = sdk::round_up(std::bit_width(groups) * kByteGroup, step);
    BytePanel unpacked[kMostPanels];
    unpack(panel, {chunk * kChunk + first, end - first}, false, unpacked);
    for (uint32_t rest = groups; rest != 0; rest &= rest - 1) {
      const int group = std::countr_zero(rest);
      const int64_t start = group * kByteGroup;
      const int64_t depth = std::min(kByteGroup, panels_.layout.depth() - chunk * kChunk - start);
      alignas(64) float weights[kMostPanels][kByteGroup * kPanel];
      for (int64_t i = 0; i < width_; ++i) {
        kernels_.expand(unpacked[i], kernels_.layout, start - first, depth, weights[i]);
      }
      for_rows_that_left_out(chunk, group, [&](Range rows) {
        tier_.floats.multiply_tile(
            {.left =
                 left_.words + chunk * left_.chunk_stride + rows.first * left_.row_stride + start,
             .row_stride = left_.row_stride,
             .depth_stride = 1,
             .panels = weights[0],
             .panel_stride = kByteGroup * kPanel,
             .sums = tile_.sums + rows.first * tile_.sum_stride + panel * kPanel,
             .sum_row_stride = tile_.sum_stride,
             .sum_panel_stride = kPanel,
             .rows = rows.count,
             .depth = depth,
             .accumulate = true});
      });
    }
  }

  /// Calls `visit(rows)` for each run of them.
  template <class Visit>
  void for_rows_that_left_out(int64_t chunk, int group, Visit visit) const {
    int64_t first = 0;
    for (int64_t row = 0; row <= left_.count; ++row) {
      if (row == left_.count || (left_.left_out[row * left_.chunks + chunk] >> group & 1) == 0) {
        if (row > first) {
          visit(Range{first, row - first});
        }
        first = row + 1;
      }
    }
  }

  const Tier& tier_;
  const Tile& tile_;
  const Panels& panels_;
  const LeftRows& left_ = tile_.left;
  const FormatKernels& kernels_ = *panels_.layout.format().kernels;
  int64_t depth_ = panels_.layout.padded_depth();
  int64_t width_ = tier_.floats.tile_panels;  // the panels of one call of a kernel
};

}  // namespace

void multiply_rounded(const Tier& tier, const Tile& tile, const Panels& panels) {
  RoundedProduct(tier, tile, panels).multiply();
}

}  // namespace tenon::cpu
