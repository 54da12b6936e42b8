// The ops that move an image's pixels: cropping, unpooling, affine grids and regions.
#include <cmath>
#include <numeric>

#include "onnx/index_checks.hpp"
#include "onnx/ops/arrays.hpp"
#include "onnx/ops/sweeps.hpp"
#include "onnx/runner.hpp"

namespace tenon::models::onnx {
namespace {

Term center_crop_pad_op(const Call& c) {
  Sizes& sizes = c.builder.sizes;
  Shape every(c[0].rank());
  std::iota(every.begin(), every.end(), 0);
  const Axes axes = axes_within(c.list("axes", every), c[0].rank());
  const Dims wanted = c.sizes(1);
  require(wanted.size() == axes.size(), "it needs a size for each axis");
  Term x = c[0];
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim excess = sizes.subtract(x.shape[axes[i]], wanted[i]);
    const Dim half = sizes.quotient(excess, 2);
    x = excess.factor >= 0 ? slice(x, axes[i], half, wanted[i])
                           : padded(x, axes[i], Sizes::negated(half), sizes.subtract(half, excess),
                                    c.builder.scalar(x.type, 0));
  }
  return x;
}

Term affine_grid_op(const Call& c) {
  const Dims size = c.sizes(1);
  const auto count = static_cast<int>(size.size()) - 2;
  require((count == 2 || count == 3) && c[0].rank() == 3 && c[0].size(1) == count &&
              c[0].size(2) == count + 1,
          "it must have two or three spatial axes, and a matrix that suits them");
  const auto column = [&](int number) {
    return reshape(slice(c[0], 2, number, 1),
                   joined(joined({c[0].size(0)}, Dims(count, 1)), {count}));
  };
  Term grid = column(count);
  for (int i = 0; i < count; ++i) {
    const Dim length = size[size.size() - 1 - i];
    const Term places = cast(c.builder.iota(length, i + 1), TENON_TYPE_F32);
    const Term steps = cast(c.builder.size(length), TENON_TYPE_F32);
    const Term at =
        c.flag("align_corners") ? 2 * places / maximum(steps - 1, 1) : (2 * places + 1) / steps;
    grid = grid + (at - 1) * column(i);
  }
  return grid;
}

Term col2im_op(const Call& c) {
  Sizes& sizes = c.builder.sizes;
  const Dims image = c.sizes(1);
  const Sweeps sweeps(c, image, c.sizes(2));
  const Dim taps = sizes.product(sweeps.kernel());
  const Dims planes{c[0].size(0), sizes.divide(c[0].size(1), taps)};
  const Dim windows = sizes.product(sweeps.outputs());
  const Term updates = permute(reshape(c[0], {sizes.product(planes), taps, windows}), {2, 1, 0});
  const Term zeros =
      broadcast(c.builder.scalar(c[0].type, 0), {sizes.product(image), updates.size(2)});
  const Term sums =
      scattered(zeros, reshape(sweeps.pixels(c.builder), {windows, taps}), updates, "add");
  return reshape(moved(sums, 0, 1), joined(planes, image));
}

/// The indices count the elements of the shape that the pool's attributes give.
Term max_unpool_op(const Call& c) {
  const Shape& kernel = c.attribute("kernel_shape").integers;
  const auto unpooled = [&] {
    return Sweeps(c, spatial_sizes(c[0]), {kernel.begin(), kernel.end()}, true).outputs();
  };
  const Dims shape = c.optional(2) ? c.sizes(2) : joined(c[0].sizes(0, 2), unpooled());
  const Dim count = c.builder.sizes.product(shape);
  const Term zeros = broadcast(c.builder.scalar(c[0].type, 0), {count});
  check_indices(c[1], count, Negative::Refused);
  return reshape(scattered(zeros, c[1], fitted(c[0], c[1].shape), "set"), shape);
}

/// The bilinear samples of a region's bins along one axis.
struct Samples {
  struct Sample {
    std::array<int64_t, 2> places;
    std::array<float, 2> weights;
  };

  Samples(const HostCall& c, float start, float end, int64_t bins, int64_t size) {
    constexpr float kMostInBin = 4096;
    const bool centred = c.choice("coordinate_transformation_mode",
                                  {"half_pixel", "output_half_pixel"}) == "half_pixel" &&
                         (c.has("coordinate_transformation_mode") || c.opset >= 16);
    const float scale = c.real("spatial_scale", 1);
    start = start * scale - (centred ? 0.5F : 0);
    const float length = end * scale - (centred ? 0.5F : 0) - start;
    const float bin = (centred ? length : std::max(length, 1.0F)) / static_cast<float>(bins);
    const float wanted = c.integer("sampling_ratio", 0) > 0
                             ? static_cast<float>(c.integer("sampling_ratio"))
                             : std::ceil(bin);
    require(std::isfinite(start + bin) && wanted <= kMostInBin,
            "a region must be finite, and have at most 4,096 samples along a bin");
    in_bin = static_cast<int64_t>(std::max(wanted, 0.0F));
    for (int64_t i = 0; i < bins * in_bin; ++i) {
      const int64_t own_bin = i / in_bin;
      const float at = start + static_cast<float>(own_bin) * bin +
                       (static_cast<float>(i % in_bin) + 0.5F) * bin / wanted;
      const float inside = std::clamp(at, 0.0F, static_cast<float>(size - 1));
      const auto low = static_cast<int64_t>(inside);
      const float high_weight = inside - static_cast<float>(low);
      const bool counts = at >= -1 && at <= static_cast<float>(size);
      all.push_back({{low, std::min(low + 1, size - 1)},
                     {counts ? 1 - high_weight : 0, counts ? high_weight : 0}});
    }
  }

  std::span<const Sample> of_bin(int64_t bin) const {
    return std::span(all).subspan(bin * in_bin, in_bin);
  }

  int64_t in_bin = 0;
  std::vector<Sample> all;
};

float pooled_bin(const float* plane, int64_t width, std::span<const Samples::Sample> down,
                 std::span<const Samples::Sample> across, bool greatest) {
  float result = greatest && !down.empty() && !across.empty() ? -INFINITY : 0;
  for (const Samples::Sample& y : down) {
    for (const Samples::Sample& x : across) {
      for (size_t corner = 0; corner < 4; ++corner) {
        const float term = y.weights[corner / 2] * x.weights[corner % 2] *
                           plane[y.places[corner / 2] * width + x.places[corner % 2]];
        result = greatest ? std::max(result, term) : result + term;
      }
    }
  }
  return greatest ? result
                  : result / static_cast<float>(std::max<size_t>(down.size() * across.size(), 1));
}

/// How many samples a region takes depends on its size, so the host runs it.
Helds roi_align_op(const HostCall& c) {
  const std::span<const int64_t> shape = c[0].shape();
  const int64_t count = count_of(c[2].shape());
  require(c[0].type() == TENON_TYPE_F32 && shape.size() == 4 && shape[2] > 0 && shape[3] > 0 &&
              std::ranges::equal(c[1].shape(), Shape{count, 4}),
          "it must have images of f32, and four numbers and an index for each region");
  const std::vector<float> images = floats_of(c[0].on_host());
  const std::vector<float> corners = floats_of(c[1].on_host());
  const Shape pooled{count, shape[1], c.integer("output_height", 1), c.integer("output_width", 1)};
  const bool greatest = c.choice("mode", {"avg", "max"}) == "max";
  std::vector<float> results;
  results.reserve(count_of(pooled));
  for (int64_t region = 0; region < count; ++region) {
    const int64_t image = Number{c[2].on_host().at(region)}.whole();
    require(image >= 0 && image < shape[0], "the index ", image,
            " is out of range for an axis of size ", shape[0]);
    const Samples down(c, corners[4 * region + 1], corners[4 * region + 3], pooled[2], shape[2]);
    const Samples across(c, corners[4 * region], corners[4 * region + 2], pooled[3], shape[3]);
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      const float* plane = &images[(image * shape[1] + channel) * shape[2] * shape[3]];
      for (int64_t bin = 0; bin < pooled[2] * pooled[3]; ++bin) {
        results.push_back(pooled_bin(plane, shape[3], down.of_bin(bin / pooled[3]),
                                     across.of_bin(bin % pooled[3]), greatest));
      }
    }
  }
  return {Held::of(Stored::of(pooled, results), {true})};
}

}  // namespace

void add_image_ops(OpTable& ops) {
  ops["CenterCropPad"] = {"axes", center_crop_pad_op};
  ops["AffineGrid"] = {"align_corners", in_f32(affine_grid_op)};
  ops["Col2Im"] = {"dilations pads strides", col2im_op};
  ops["MaxUnpool"] = {"kernel_shape pads strides", max_unpool_op};
  ops["RoiAlign"] = Op::hosted(
      "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
      roi_align_op);
}

}  // namespace tenon::models::onnx
