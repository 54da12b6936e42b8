#include "ops/patch.hpp"

#include "ops/strided_copy.hpp"

namespace tenon::cpu {
namespace {

constexpr int kLast = kImageAxes - 1;
/// A box is no wider than this where it can be several lines tall, which share their input.
constexpr int64_t kWidestBox = 64;

/// Gives the offset of each place of a box, and returns their number.
int64_t spread_offsets(const Box& box, const ImageSizes& steps, int32_t* offsets) {
  int64_t count = 1;
  offsets[0] = 0;
  for (int axis = kLast; axis >= 0; --axis) {
    for (int64_t i = count; i < count * box[axis].count; ++i) {
      offsets[i] = static_cast<int32_t>(offsets[i - count] + steps[axis]);
    }
    count *= box[axis].count;
  }
  return count;
}

}  // namespace

ImageSizes image_axes(std::span<const int64_t> all, int rank, int64_t missing) {
  ImageSizes axes{all[0], missing, missing, missing};
  std::copy_n(all.begin() + 1, rank - 2, axes.end() - (rank - 2));
  return axes;
}

Patch::Patch(const sdk::Window& window, const ImageSizes& most_results, int64_t wanted_results,
             int64_t pixel_words, bool pairs, int64_t step)
    : pairs_(pairs) {
  std::ranges::copy(window.sweeps, sweeps_.end() - std::ssize(window.sweeps));
  const bool shares_lines = sweeps_[kLast - 1].taps > 1 && most_results[kLast - 1] > 1;
  int64_t pitch = pixel_words;
  for (int axis = kLast; axis >= 0; --axis) {
    const int64_t size = std::max<int64_t>(most_results[axis], 1);
    const int64_t most =
        axis == kLast && shares_lines ? std::min(wanted_results, kWidestBox) : wanted_results;
    extent_[axis] = sdk::round_up(sdk::divide_up(size, sdk::divide_up(size, most)),
                                  axis >= kLast - 1 ? step : 1);
    wanted_results = std::max<int64_t>(wanted_results / extent_[axis], 1);
    pitches_[axis] = pitch;
    if (pitch > INT32_MAX / places(axis, extent_[axis])) {
      sdk::decline("a window has too many elements");
    }
    pitch *= places(axis, extent_[axis]);
  }
}

bool Patch::overlaps(int axis) const {
  const sdk::Sweep& s = sweeps_[axis];
  return (extent_[axis] - 1) * s.stride + s.reach() <= extent_[axis] * s.taps;
}

int64_t Patch::places(int axis, int64_t results) const {
  const sdk::Sweep& s = sweeps_[axis];
  return overlaps(axis) ? (results - 1) * s.stride + s.reach()
                        : (s.taps - 1) * extent_[axis] + results;
}

int64_t Patch::source(int axis, Range results, int64_t place) const {
  const sdk::Sweep& s = sweeps_[axis];
  const int64_t start = results.first * s.stride - s.padding;
  return overlaps(axis)
             ? start + place
             : start + place % extent_[axis] * s.stride + place / extent_[axis] * s.dilation;
}

std::vector<int32_t> Patch::tap_offsets() const {
  std::vector<int32_t> offsets{0};
  for (int axis = 1; axis < kImageAxes; ++axis) {
    const int64_t step = (overlaps(axis) ? sweeps_[axis].dilation : extent_[axis]) * pitches_[axis];
    std::vector<int32_t> longer;
    for (const int32_t offset : offsets) {
      for (int64_t tap = 0; tap < sweeps_[axis].taps; ++tap) {
        longer.push_back(static_cast<int32_t>(offset + tap * step));
      }
    }
    offsets = std::move(longer);
  }
  return offsets;
}

int64_t Patch::window_offsets(const Box& box, int32_t* offsets) const {
  ImageSizes steps{};
  for (int axis = 0; axis < kImageAxes; ++axis) {
    steps[axis] = (overlaps(axis) ? sweeps_[axis].stride : 1) * pitches_[axis];
  }
  return spread_offsets(box, steps, offsets);
}

const float* Patch::in_place(const View& image, const Box& box, int32_t* offsets) const {
  if (image.type() != TENON_TYPE_F32 || image.stride(-1) != 1 || image.size(-1) == 0) {
    return nullptr;
  }
  const sdk::Geometry& geometry = image.geometry();
  const ImageSizes sizes = image_axes(geometry.shape, geometry.rank, 1);
  ImageSizes steps = image_axes(geometry.strides, geometry.rank, 0);
  int64_t first = 0;
  for (int axis = 0; axis < kImageAxes; ++axis) {
    const sdk::Sweep& s = sweeps_[axis];
    if (s.taps > 1 || s.padding != 0 || (box[axis].end() - 1) * s.stride >= sizes[axis] ||
        std::abs(steps[axis]) * s.stride * (box[axis].count - 1) > INT32_MAX / kImageAxes) {
      return nullptr;
    }
    steps[axis] *= s.stride;
    first += box[axis].first * steps[axis];
  }
  spread_offsets(box, steps, offsets);
  return reinterpret_cast<const float*>(image.element(first));
}

void Patch::copy_values(const View& image, int64_t offset, int64_t stride, int64_t count,
                        float* words) const {
  if (!pairs_) {
    image.read_run(offset, stride, count, words);
    return;
  }
  const auto* bytes = reinterpret_cast<const int8_t*>(image.element(offset));
  const int64_t whole = stride == 1 ? count / (2 * kPanel) * (2 * kPanel) : 0;
  image.storage().tier.floats.widen_pairs(image.element(offset), whole, words);
  for (int64_t i = whole; i < sdk::round_up(count, 2); ++i) {
    reinterpret_cast<int16_t*>(words)[i] = i < count ? int16_t{bytes[i * stride]} : int16_t{0};
  }
}

void Patch::copy_pixels(const View& image, int64_t offset, int64_t stride, int64_t count,
                        int64_t channels, float* words) const {
  const int64_t pixel_words = pitches_[kLast];
  if (stride == channels && image.stride(-1) == 1 && channels == pixel_words * (pairs_ ? 2 : 1)) {
    copy_values(image, offset, 1, count * channels, words);
  } else if (!pairs_ && channels < kPanel / 2) {
    alignas(64) float line[kTile];
    for (int64_t channel = 0; channel < channels; ++channel) {
      for_pieces({0, count}, kTile, [&](Range piece) {
        image.read_run(offset + piece.first * stride + channel * image.stride(-1), stride,
                       piece.count, line);
        copy_strided<4>(reinterpret_cast<const std::byte*>(line), 4, piece.count,
                        reinterpret_cast<std::byte*>(words + piece.first * pixel_words + channel),
                        pixel_words * 4);
      });
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      copy_values(image, offset + i * stride, image.stride(-1), channels, words + i * pixel_words);
    }
  }
}

void Patch::fill_line(const View& image, std::optional<int64_t> offset, Range results,
                      int64_t channels, uint32_t outside, float* words) const {
  const int64_t all = places(kLast, results.count);
  const int64_t step = overlaps(kLast) ? 1 : sweeps_[kLast].stride;
  const int64_t pixel_words = pitches_[kLast];
  for_pieces({0, all}, overlaps(kLast) ? all : extent_[kLast], [&](Range run) {
    const int64_t start = source(kLast, results, run.first);
    const auto first_from = [&](int64_t coordinate) {
      return std::min(sdk::divide_up(std::max<int64_t>(coordinate - start, 0), step), run.count);
    };
    const int64_t first = first_from(0);
    const int64_t end = offset ? first_from(image.size(-2)) : first;
    auto* bits = reinterpret_cast<uint32_t*>(words + run.first * pixel_words);
    std::fill_n(bits, first * pixel_words, outside);
    std::fill(bits + end * pixel_words, bits + run.count * pixel_words, outside);
    if (offset && end > first) {
      copy_pixels(image, *offset + (start + first * step) * image.stride(-2),
                  step * image.stride(-2), end - first, channels,
                  words + (run.first + first) * pixel_words);
    }
  });
}

void Patch::fill(const View& image, const Box& box, Range channels, uint32_t outside,
                 float* words) const {
  const sdk::Geometry& geometry = image.geometry();
  const ImageSizes sizes = image_axes(geometry.shape, geometry.rank, 1);
  const ImageSizes strides = image_axes(geometry.strides, geometry.rank, 0);
  int64_t lines = 1;
  for (int axis = 0; axis < kLast; ++axis) {
    lines *= places(axis, box[axis].count);
  }
  for (int64_t line = 0; line < lines; ++line) {
    int64_t offset = channels.first * image.stride(-1);
    bool inside = true;
    float* target = words;
    int64_t rest = line;
    for (int axis = kLast; axis-- > 0;) {
      const int64_t count = places(axis, box[axis].count);
      const int64_t at = source(axis, box[axis], rest % count);
      inside = inside && at >= 0 && at < sizes[axis];
      offset += inside ? at * strides[axis] : 0;
      target += rest % count * pitches_[axis];
      rest /= count;
    }
    fill_line(image, inside ? std::optional(offset) : std::nullopt, box[kLast], channels.count,
              outside, target);
  }
}

}  // namespace tenon::cpu
