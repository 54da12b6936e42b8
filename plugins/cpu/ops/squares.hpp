// A convolution of 3 by 3 taps by Winograd's F(2 x 2, 3 x 3). A *square* of four windows takes 16
// products for each channel and filter, in place of 36. Sums and differences turn its pixels, and a
// filter's taps, into 16 *points*. Each point is then a matmul over the channels.
//
// The taps are turned anew for each box, so the packed weights stay as they are. Integers are
// exact.
#pragma once

#include "ops/patch.hpp"
#include "ops/product.hpp"

namespace tenon::cpu {

class Squares {
 public:
  /// Whether the method is allowed for the request's convolution, and repays its transforms.
  static bool suit(const sdk::Request& request, const sdk::Node& node);

  /// The patch's extent is even.
  Squares(Operation& owner, const Patch& patch, int64_t pixel_words, bool pairs);

  /// Turns the thread's patch, which is filled for the box with even sizes.
  void prepare(const Frame& frame, int thread, const Box& box, const float* words) const;
  /// Sets the sums of the box's windows. It returns false if one is not finite, since an infinity
  /// may then have been subtracted from itself.
  bool multiply(const Frame& frame, int thread, const Box& box, const Tile& tile,
                const Panels& panels) const;

 private:
  /// The channels' words whose points of a panel are made at once.
  static constexpr int64_t kDepth = 128;

  void transform_panel(const Frame& frame, int thread, const Panels& panels, int64_t number,
                       Range depth, float* points) const;

  const Patch& patch_;
  const SquareKernels& kernels_;
  bool pairs_;
  int64_t pixel_words_;
  int64_t columns_;  // that a product takes at once
  // Each stride is an odd number of lines, which spreads the points over the cache's sets.
  int64_t row_stride_ = sdk::round_up(pixel_words_, kPanel) | kPanel;
  int64_t left_stride_ = patch_.most_results() / 4 * row_stride_ | kPanel;
  int64_t right_stride_ = std::min(kDepth, pixel_words_) * columns_ | kPanel;
  int64_t sum_stride_ = patch_.most_results() / 4 * columns_ | kPanel;
  Scratch<float> left_;
  Scratch<float> right_;
  Scratch<float> sums_;
  Scratch<float> widened_;
};

}  // namespace tenon::cpu
