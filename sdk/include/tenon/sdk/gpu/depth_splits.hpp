// Split-K for tiled matmuls. Where tiles are too few to fill a device, several cubes each sum a
// part of a tile's depth into scratch memory. A second kernel adds the parts in order, and
// finishes.
#pragma once

#include "tenon/sdk/gpu/product.hpp"

namespace tenon::sdk::gpu {

class DepthSplits {
 public:
  /// As many as make at most `wanted_cubes`, and leave each a depth that is worth a cube.
  DepthSplits(Plan& plan, const Product& product, int64_t tile_rows, int64_t tile_jobs,
              int64_t wanted_cubes);

  bool any() const { return count_ > 1; }
  /// Calls define_jobs, and adds the file "depth_splits". Returns the number of cubes.
  LaunchInteger define(Source& source) const;
  /// Adds the kernel that follows, if one does.
  void add_joining(Plan& plan) const;

 private:
  LaunchInteger declare(Source& source, Touch touch) const;

  const Product& product_;
  int64_t tile_rows_;
  int64_t tile_jobs_;
  int64_t count_ = 1;
  Place parts_{};
};

}  // namespace tenon::sdk::gpu
