// The packed weights of a tile.
#pragma once

#include "ops/panel_layout.hpp"

namespace tenon::cpu {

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

}  // namespace tenon::cpu
