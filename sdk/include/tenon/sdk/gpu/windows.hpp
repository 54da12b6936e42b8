// What the kernels of CONVOLUTION and POOL share.
//
// A convolution is a matmul for each group. Its *rows* are the pixels of the result, its columns
// the filters, and its depth counts the channels of each tap in turn. The file "window" finds where
// a row's taps lie in the input, and so no window is ever copied out.
#pragma once

#include "tenon/sdk/gpu/access.hpp"
#include "tenon/sdk/window.hpp"

namespace tenon::sdk::gpu {

class Windows {
 public:
  /// Declines an axis, or a depth, of 2^30 elements or more.
  Windows(const Plan& plan, EpilogueForm epilogue);

  int64_t depth() const { return window.taps() * channels; }
  /// The type of both factors if matrix instructions take it, and else NONE.
  TenonType half_type(const Plan& plan) const;
  /// The same convolution with its channels in aligned runs of 8. It adds the dispatches that copy
  /// a factor which does not have that, and pad it with zeros.
  Windows in_octets(Plan& plan) const;
  /// Whether its work repays the compiling of a search.
  bool repays_tuning() const { return most_rows * groups * filters * depth() >= 1 << 24; }

  EpilogueForm form;
  Window window;
  int32_t input;
  int32_t weights;  // kNone for a pool
  int32_t output;
  int64_t groups;
  int64_t filters = 1;   // of a group
  int64_t channels = 1;  // of a group
  LaunchInteger rows;
  int64_t most_rows;
};

/// Defines the file "window", the type tn_term of the sums, a.rows, and the ints a.groups,
/// a.filters, a.channels and a.depth.
void define_windows(Source& source, const Windows& windows);

/// For a convolution `in_octets`. Defines a.x and a.weights, and their strides in elements:
/// a.group_stride, a.filter_stride, and `tn_index offset_of(Point)`. A filter's depth is dense.
void define_octets(Source& source, const Windows& windows);

/// A kernel in which a cube has a tile of a group's rows and filters, and a split of their depth.
/// With several splits, a second dispatch adds their sums and runs the MAP.
class WindowTiles {
 public:
  WindowTiles(Plan& plan, const Windows& windows, int64_t rows, int64_t filters, int64_t splits);

  /// Defines TILE_ROWS, TILE_FILTERS, the file "window_tile", and these, which take runs of
  /// RUN_WIDTH columns, a macro of at most `widest`. Columns count the filters of all groups.
  ///
  ///   Results results_of(row, int column, tn_term sums[RUN_WIDTH])    loads, and stores nothing
  ///   void store_results(int split, row, int column, Results results)
  void define(Source& source, int widest) const;
  /// Adds the kernel's dispatch, and any that follows it.
  void finish(Source& source, int64_t shared_bytes) const;

  /// The splits, of at least `least_depth` each, with which these tiles fill the device.
  static int64_t usual_splits(const Plan& plan, const Windows& windows, int64_t rows,
                              int64_t filters, int64_t least_depth);
  static int64_t count(const Windows& windows, int64_t rows, int64_t filters);

 private:
  const Windows& windows_;
  int64_t rows_;
  int64_t filters_;
  int64_t splits_;
  int32_t parts_ = kNone;  // [splits, rows, columns]
};

/// The file "convolution_tiled", which multiplies in f32 or in integers.
Strategy tiled_convolution_strategy(const Plan& plan, const Windows& windows);
/// The file "depthwise" for a pool or a depthwise convolution, and else the target's strategies.
Strategies window_strategies(const Plan& plan, const EpilogueForm& form);

}  // namespace tenon::sdk::gpu
