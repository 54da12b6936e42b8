// The part of an image that a task's windows read. A task copies it to its own memory, with the
// padding written out, so that no kernel needs to know where the image ends.
#pragma once

#include "ops/operation.hpp"
#include "tenon/sdk/window.hpp"

namespace tenon::cpu {

/// The batch, and three spatial axes. Those that an image lacks have one element.
constexpr int kImageAxes = 1 + sdk::kMostSpatialAxes;
using ImageSizes = std::array<int64_t, kImageAxes>;
/// The results of a task.
using Box = std::array<Range, kImageAxes>;

/// Of a view's sizes or strides.
ImageSizes image_axes(std::span<const int64_t> all, int rank, int64_t missing);

class Patch {
 public:
  /// A pixel takes `pixel_words` words. With `pairs`, each holds two integers. The last two
  /// sizes of its largest box are multiples of `step`.
  Patch(const sdk::Window& window, const ImageSizes& most_results, int64_t wanted_results,
        int64_t pixel_words, bool pairs, int64_t step);

  /// The largest box.
  const ImageSizes& extent() const { return extent_; }
  /// The words from one place to the next.
  const ImageSizes& pitches() const { return pitches_; }
  int64_t most_results() const { return extent_[0] * extent_[1] * extent_[2] * extent_[3]; }
  int64_t words() const { return pitches_[0] * places(0, extent_[0]); }
  /// Of each tap, from a window's first.
  std::vector<int32_t> tap_offsets() const;
  /// Gives that of each window of a box, and returns their number.
  int64_t window_offsets(const Box& box, int32_t* offsets) const;
  /// The same in the image itself, and the word that they count from. It is null unless each window
  /// is one pixel of the image, with dense channels of F32.
  const float* in_place(const View& image, const Box& box, int32_t* offsets) const;
  /// Copies some channels. `outside` has the bits of a word that lies outside the image.
  void fill(const View& image, const Box& box, Range channels, uint32_t outside,
            float* words) const;

 private:
  /// Where the windows overlap, the places along an axis are the image's own. Else they are the
  /// first taps of all windows, then all second taps, and so on.
  bool overlaps(int axis) const;
  int64_t places(int axis, int64_t results) const;
  /// The image's coordinate of a place.
  int64_t source(int axis, Range results, int64_t place) const;
  void copy_pixels(const View& image, int64_t offset, int64_t stride, int64_t count,
                   int64_t channels, float* words) const;
  void copy_values(const View& image, int64_t offset, int64_t stride, int64_t count,
                   float* words) const;
  void fill_line(const View& image, std::optional<int64_t> offset, Range results, int64_t channels,
                 uint32_t outside, float* words) const;

  std::array<sdk::Sweep, kImageAxes> sweeps_;
  ImageSizes extent_{};
  ImageSizes pitches_{};  // in words
  bool pairs_;
};

}  // namespace tenon::cpu
