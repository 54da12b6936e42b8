// One MATMUL of a form: it multiplies prepared rows by some columns of its weights.
#pragma once

#include "ops/left_side.hpp"

namespace tenon::cpu {

/// The most panels that a kernel of any tier takes at once. Tiles are padded to this many columns.
constexpr int64_t kTileColumns = 2 * kPanel;

/// A thread's share of a product. Its columns start at a multiple of kPanel.
struct Tile {
  LeftRows left;
  int64_t matrix = 0;  // the number of the batch
  Range columns;
  float* sums = nullptr;  // [row][column]; I32 for integers
  int64_t sum_stride = 0;
  int64_t streams = 1;  // the panels that a few rounded rows read in turns
  /// The tile's part of values that are read or written after it, for a product to prefetch.
  std::span<const Destination> destinations{};
};

/// The panels of a tile's columns.
struct Panels {
  const PanelLayout& layout;
  const std::byte* packed;
  int64_t first;
  int64_t count;

  PackedPanel operator[](int64_t number) const { return layout.panel(packed, first + number); }

  /// What follows a chunk of some panels: the same chunk of the next ones, then the next chunk of
  /// the first ones, and last the start of the next tile, which is likely this thread's next task.
  Upcoming after(Range some, Range chunk) const {
    int64_t panel = some.end();
    int64_t start = chunk.first;
    if (panel == count) {
      const bool ends = chunk.end() >= layout.depth();
      panel = ends ? count : 0;
      start = ends ? 0 : chunk.end();
    }
    if (first + panel >= layout.panel_count()) {
      return {};
    }
    return {(*this)[panel].codes + layout.unit_bytes(start),
            layout.unit_bytes(layout.padded_depth()),
            layout.unit_bytes(std::min(kChunk, layout.padded_depth() - start))};
  }
};

/// Sets the tile's sums from quantized weights, by the kernels that suit the form of its left rows.
void multiply_rounded(const Tier& tier, const Tile& tile, const Panels& panels);

/// The same from any packed weights, for rows of words.
void multiply_panels(const Tier& tier, const Tile& tile, const Panels& panels);

class Product {
 public:
  /// `columns` is the width of the widest tile.
  Product(Operation& owner, const sdk::Node& node, int64_t columns);

  int32_t weights() const { return weights_; }
  int32_t output() const { return output_; }
  /// Whether it reads rounded activations, or else words.
  bool rounds() const { return rounds_; }

  void compute(const Frame& frame, int thread, const Tile& tile) const;

 private:
  int32_t weights_;
  int32_t output_;
  /// Set for plain quantized weights that are packed a tile at a time, into `repacked_`.
  std::optional<PanelFormat> format_;
  Scratch<std::byte> repacked_;
  bool rounds_ = false;
};

}  // namespace tenon::cpu
