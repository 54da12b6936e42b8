#include "ops/product.hpp"

#include <cstring>

namespace tenon::cpu {
namespace {

constexpr int64_t kPanelWords = kChunk * kPanel;
/// Enough bytes under way to cover the latency of memory.
constexpr int64_t kLookahead = 2048;

/// Whether every row starts a block and runs along it.
bool has_whole_blocks(const sdk::Request& request, const sdk::Value& value, int64_t block) {
  for (int axis = 0; axis + 1 < value.rank(); ++axis) {
    if (request.largest(value.size(axis)) > 1 && request.divisor(value.stride(axis)) % block != 0) {
      return false;
    }
  }
  return value.stride(-1) == sdk::Dim(1);
}

void clear(const Tile& tile) {
  for (int64_t row = 0; row < tile.left.count; ++row) {
    std::fill_n(tile.sums + row * tile.sum_stride, sdk::round_up(tile.columns.count, kPanel), 0.0F);
  }
}

/// Panels of words for one call of a kernel.
struct WordPanels {
  const float* words;
  int64_t stride;
  Upcoming upcoming{};
};

/// The loop of every product of many rows of words. `fetch(panels, chunk, buffer)` gives weights:
/// in the buffer, kPanelWords apart, or else where they lie.
void multiply_words(const FloatKernels& kernels, const Tile& tile, int64_t depth, bool integers,
                    FunctionRef<WordPanels(Range panels, Range chunk, float* buffer)> fetch) {
  alignas(64) float buffer[kTileColumns / kPanel * kPanelWords];
  const auto multiply = integers ? kernels.multiply_pairs : kernels.multiply_tile;
  const Range panels{0, sdk::divide_up(tile.columns.count, kPanel)};
  for_pieces({0, depth}, kChunk, [&](Range chunk) {
    // Each of the last chunks prefetches one destination.
    const auto later = static_cast<size_t>(sdk::divide_up(depth - chunk.end(), kChunk));
    for_pieces(panels, kernels.tile_panels, [&](Range some) {
      const WordPanels right = fetch(some, chunk, buffer);
      Destination destination;
      if (later < tile.destinations.size()) {
        destination = tile.destinations[later];
        destination.first += some.first * kPanel * destination.element_bytes;
      }
      multiply({.left = tile.left.words + chunk.first / kChunk * tile.left.chunk_stride,
                .row_stride = tile.left.row_stride,
                .depth_stride = 1,
                .panels = right.words,
                .panel_stride = some.count > 1 ? right.stride : 0,
                .sums = tile.sums + some.first * kPanel,
                .sum_row_stride = tile.sum_stride,
                .sum_panel_stride = kPanel,
                .rows = tile.left.count,
                .depth = chunk.count,
                .accumulate = chunk.first > 0,
                .upcoming = right.upcoming,
                .destination = destination,
                .row_offsets = tile.left.row_offsets,
                .word_offsets = tile.left.word_offsets != nullptr
                                    ? tile.left.word_offsets + chunk.first
                                    : nullptr});
    });
  });
}

/// Calls `visit(run, scales)` for each part of a range of depth that lies in one block. The scales
/// are null for weights that have none.
template <class Visit>
void for_scaled_runs(const Tier& tier, const PanelLayout& layout, const PackedPanel& panel,
                     Range range, Visit visit) {
  if (!layout.format().scaled()) {
    visit(range, nullptr);
    return;
  }
  for (int64_t first = range.first; first < range.end();) {
    const int64_t block = first / panel.block;
    const Range run{first, std::min(range.end(), (block + 1) * panel.block) - first};
    alignas(64) float scales[kPanel];
    std::ranges::fill(scales, 1.0F);
    if (panel.scale_bytes > 0) {
      tier.elements.widen(panel.scale_type, panel.extras + block * kPanel * panel.scale_bytes,
                          kPanel, scales);
    }
    for (float& scale : scales) {
      scale *= panel.tensor_scale;
    }
    visit(run, scales);
    first = run.end();
  }
}

void stream_panels(const Tier& tier, const Tile& tile, const Panels& panels) {
  const PanelFormat& format = panels.layout.format();
  const int64_t stride = kPanel * format.unit_bytes;
  clear(tile);
  for (int64_t number = 0; number < panels.count; ++number) {
    const PackedPanel panel = panels[number];
    // Short sums lose less to rounding than one long one.
    for_pieces({0, panels.layout.depth()}, 4 * kChunk, [&](Range part) {
      for_scaled_runs(tier, panels.layout, panel, part, [&](Range run, const float* scales) {
        tier.floats.add_rows({.left = tile.left.words + run.first,
                              .row_stride = tile.left.row_stride,
                              .rows = tile.left.count,
                              .type = format.element,
                              .right = panel.codes + run.first * stride,
                              .right_stride = stride,
                              .lookahead = kLookahead,
                              .columns = kPanel,
                              .depth = run.count,
                              .sums = tile.sums + number * kPanel,
                              .sum_row_stride = tile.sum_stride},
                             scales);
      });
    });
  }
}

void multiply_pair_panels(const Tier& tier, const Tile& tile, const Panels& panels) {
  const auto fetch = [&](Range some, Range chunk, float* buffer) -> WordPanels {
    for (int64_t i = 0; i < some.count; ++i) {
      tier.floats.widen_pairs(panels[some.first + i].codes + chunk.first * 2 * kPanel,
                              chunk.count * 2 * kPanel, buffer + i * kPanelWords);
    }
    return {buffer, kPanelWords, panels.after(some, {2 * chunk.first, 2 * chunk.count})};
  };
  multiply_words(tier.floats, tile, panels.layout.depth() / 2, true, fetch);
}

/// Weights of any kind, as their view reads them.
class PlainWeights {
 public:
  PlainWeights(const Tier& tier, const View& view, const Tile& tile)
      : tier_(tier), view_(view), tile_(tile) {}

  void multiply() const {
    if (floats_ && tile_.left.few && view_.stride(-1) == 1) {
      tier_.floats.dot_rows(stream(view_.stride(-2) * bytes_, 4 * view_.stride(-2) * bytes_));
    } else if (floats_ && tile_.left.few && view_.stride(-2) == 1 &&
               tile_.columns.count % kPanel == 0) {
      stream_transposed();
    } else {
      const auto fetch = [this](Range some, Range chunk, float* buffer) {
        for (int64_t i = 0; i < some.count; ++i) {
          fill(some.first + i, chunk, buffer + i * kPanelWords);
        }
        return WordPanels{buffer, kPanelWords};
      };
      multiply_words(tier_.floats, tile_, integers_ ? sdk::divide_up(depth_, 2) : depth_, integers_,
                     fetch);
    }
  }

 private:
  StreamProduct stream(int64_t stride, int64_t lookahead) const {
    return {.left = tile_.left.words,
            .row_stride = tile_.left.row_stride,
            .rows = tile_.left.count,
            .type = view_.type(),
            .right = view_.element(offset_),
            .right_stride = stride,
            .lookahead = lookahead,
            .columns = tile_.columns.count,
            .depth = depth_,
            .sums = tile_.sums,
            .sum_row_stride = tile_.sum_stride};
  }

  /// Takes a few rows of memory at a time, so that their lines stay cached across the columns.
  void stream_transposed() const {
    const int64_t stride = view_.stride(-1) * bytes_;
    clear(tile_);
    for_pieces({0, depth_}, kPanel, [&](Range run) {
      StreamProduct product = stream(stride, kPanel * stride);
      product.left += run.first;
      product.right += run.first * stride;
      product.depth = run.count;
      tier_.floats.add_rows(product, nullptr);
    });
  }

  void fill(int64_t panel, Range chunk, float* target) const {
    const int64_t rows = std::min(kPanel, tile_.columns.count - panel * kPanel);
    const int64_t offset =
        offset_ + panel * kPanel * view_.stride(-2) + chunk.first * view_.stride(-1);
    if (floats_ && rows == kPanel && view_.stride(-2) == 1) {
      tier_.floats.widen_panel(view_.type(), view_.element(offset), view_.stride(-1) * bytes_,
                               kPanel * bytes_, chunk.count, nullptr, target);
      return;
    }
    if (floats_ && rows == kPanel && view_.stride(-1) == 1 && view_.type() == TENON_TYPE_F32) {
      tier_.floats.interleave(reinterpret_cast<const float*>(view_.element(offset)),
                              view_.stride(-2), chunk.count, target);
      return;
    }
    // Integers take two words for each of the panel's, until they are paired up.
    alignas(64) float lines[(kPanel + 1) * kChunk];
    const int64_t width = integers_ ? 2 : 1;
    const int64_t count = std::min(width * chunk.count, depth_ - width * chunk.first);
    for (int64_t row = 0; row < rows; ++row) {
      float* line = lines + row * kChunk;
      if (integers_ && view_.stride(-1) == 1) {
        const std::byte* source = view_.element(offset + row * view_.stride(-2) + chunk.first);
        pair_up(reinterpret_cast<const int8_t*>(source), count, line);
        continue;
      }
      view_.read({(first_row_ + panel * kPanel + row) * depth_ + width * chunk.first, count}, line);
      if (integers_) {
        pair_up(reinterpret_cast<const int32_t*>(line), count, line);
      }
    }
    std::fill(lines + rows * kChunk, lines + kPanel * kChunk, 0.0F);
    tier_.floats.interleave(lines, kChunk, chunk.count, target);
  }

  const Tier& tier_;
  const View& view_;
  const Tile& tile_;
  int64_t depth_ = view_.size(-1);
  int64_t first_row_ = tile_.matrix * view_.size(-2) + tile_.columns.first;
  int64_t offset_ = view_.geometry().offset(first_row_, view_.geometry().rank - 1);
  int64_t bytes_ = view_.storage().element_bytes;
  bool integers_ = view_.type() == TENON_TYPE_I8;
  bool floats_ = view_.plain() && !integers_;
};

}  // namespace

void multiply_panels(const Tier& tier, const Tile& tile, const Panels& panels) {
  const PanelFormat& format = panels.layout.format();
  if (format.element == TENON_TYPE_I8) {
    multiply_pair_panels(tier, tile, panels);
    return;
  }
  const bool in_place = format.element == TENON_TYPE_F32 && !format.scaled();
  // Streaming loads each weight again for every four rows. That costs less than a copy of the
  // weights, unless they are FP8 or need no copy.
  const int64_t most_streamed = in_place                      ? 4
                                : sdk::is_fp8(format.element) ? kFewRows / 2
                                                              : kFewRows;
  if (format.kernels == nullptr && tile.left.few && tile.left.count <= most_streamed) {
    stream_panels(tier, tile, panels);
    return;
  }
  const int64_t stride = kPanel * format.unit_bytes;
  const auto fill = [&](const PackedPanel& panel, Range chunk, float* target) {
    if (format.kernels != nullptr) {
      BytePanel unpacked;
      format.kernels->unpack(panel, chunk.first, sdk::round_up(chunk.count, format.step), true,
                             unpacked);
      format.kernels->expand(unpacked, format.kernels->layout, 0, chunk.count, target);
      return;
    }
    for_scaled_runs(tier, panels.layout, panel, chunk, [&](Range run, const float* scales) {
      tier.floats.widen_panel(format.element, panel.codes + run.first * stride, stride, kLookahead,
                              run.count, scales, target + (run.first - chunk.first) * kPanel);
    });
  };
  const auto fetch = [&](Range some, Range chunk, float* buffer) -> WordPanels {
    const Upcoming upcoming = panels.after(some, chunk);
    if (in_place) {
      return {reinterpret_cast<const float*>(panels[some.first].codes) + chunk.first * kPanel,
              panels.layout.depth() * kPanel, upcoming};
    }
    for (int64_t i = 0; i < some.count; ++i) {
      fill(panels[some.first + i], chunk, buffer + i * kPanelWords);
    }
    return {buffer, kPanelWords, upcoming};
  };
  multiply_words(tier.floats, tile, panels.layout.depth(), false, fetch);
}

Product::Product(Operation& owner, const sdk::Node& node, int64_t columns)
    : weights_(node.inputs[1]), output_(node.outputs[0]) {
  const sdk::Value& value = owner.value(weights_);
  if (!value.scheme || !has_whole_blocks(owner.request, value, value.scheme->block)) {
    return;
  }
  const int64_t depth = std::max<int64_t>(owner.largest(weights_, -1), 1);
  const std::optional<PanelFormat> format = PanelFormat::of(owner.machine.tier, value, depth);
  rounds_ =
      format && format->kernels != nullptr && owner.request.precision != TENON_PRECISION_EXACT;
  if (format && value.layout == 0) {
    format_ = format;
    repacked_ =
        owner.reserve_for_each_thread<std::byte>(PanelLayout(*format, 1, columns, depth).bytes());
  }
}

void Product::compute(const Frame& frame, int thread, const Tile& tile) const {
  const View& view = frame[weights_];
  const int64_t first_row = tile.matrix * view.size(-2) + tile.columns.first;
  const int64_t count = sdk::divide_up(tile.columns.count, kPanel);
  const auto multiply = rounds_ ? multiply_rounded : multiply_panels;
  if (view.size(-1) == 0) {
    clear(tile);
  } else if (const std::optional<PanelLayout>& layout = view.storage().layout) {
    multiply(frame.tier, tile, {*layout, view.source().data, layout->panel_of(first_row), count});
  } else if (format_) {
    const PanelLayout own(*format_, 1, tile.columns.count, view.size(-1));
    const int64_t offset = view.geometry().offset(first_row, view.geometry().rank - 1);
    std::byte* packed = frame.at(repacked_, thread);
    for (int64_t panel = 0; panel < count; ++panel) {
      own.pack(view.source(), offset + panel * kPanel * view.stride(-2), view.stride(-2), panel,
               packed);
    }
    own.pack_tensor_scale(view.source().tensor_scale, packed);
    multiply(frame.tier, tile, {own, packed, 0, count});
  } else {
    PlainWeights(frame.tier, view, tile).multiply();
  }
}

}  // namespace tenon::cpu
