// Convolutions and pooling. Their results lie in memory with the channels last.
#include <cmath>
#include <numeric>
#include <ranges>

#include "onnx/ops/sweeps.hpp"

namespace tenon::models::onnx {
namespace {

Term channels_last(const Term& x) { return moved(x, 1, -1); }

/// A value for each channel, or one for all, to stand beside an image of this rank.
Term beside_image(const Term& values, int rank) {
  return reshape(values,
                 values.count() == 1 ? Dims() : joined({values.count()}, Dims(rank - 2, 1)));
}

/// `weights` is [filters, channels of a group, taps...].
Term convolved(const Call& c, const Term& x, const Term& weights, ConvolutionOptions options) {
  options.window =
      Sweeps(c, spatial_sizes(x), spatial_sizes(weights), options.transposed).options();
  options.groups = c.integer("group", 1);
  const Term whole_channels = fitted(channels_last(x), {fixed(weights.size(1)) * options.groups});
  return moved(
      c.builder.term(convolution(whole_channels.value(), channels_last(weights).value(), options)),
      -1, 1);
}

/// The padding holds the input's zero point.
Term conv_integer_op(const Call& c) {
  const SignedBytes x(c[0], c.optional(2) ? reshape(c[2], {}) : Term{});
  const SignedBytes weights(c[1], c.optional(3) ? beside_image(c[3], c[0].rank()) : Term{});
  const auto sums_with = [&](const Term& filters) {
    Term sums = convolved(c, x.bytes, filters,
                          {.fill = x.zero ? cast(x.zero, TENON_TYPE_I8).value() : Value()});
    return x.zero
               ? sums - x.zero * beside_image(reduce("sum", flattened(filters, 1), 1), sums.rank())
               : sums;
  };
  const Term sums = sums_with(weights.bytes);
  if (!weights.zero) {
    return sums;
  }
  // A filter of ones for each group gives what the weights' zero points multiply.
  Dims shape = c[1].shape;
  const Dim groups = shape[0] = c.integer("group", 1);
  const Term totals = sums_with(broadcast(c.builder.scalar(TENON_TYPE_I8, 1), shape));
  const Dim each = c.builder.sizes.divide(c[1].size(0), groups);
  return sums -
         weights.zero * (groups == 1 || each == 1
                             ? totals
                             : gather(totals, c.builder.iota(c[1].size(0)) / each.factor, 1));
}

Term with_bias(const Call& c, const Term& sums) {
  const Term y = cast(sums, c[0].type);
  return c.optional(2) ? y + beside_image(c[2], y.rank()) : y;
}

Term conv_op(const Call& c) {
  if (multiply_as_integers(c[0], c[1], 0)) {
    const Terms& x = *c[0].coded;
    const Terms& weights = *c[1].coded;
    const Term sums = c.as("ConvInteger", {x[0], weights[0], x[2], weights[2]})[0];
    return with_bias(c,
                     cast(sums, TENON_TYPE_F32) * (x[1] * beside_image(weights[1], sums.rank())));
  }
  return with_bias(c,
                   convolved(c, as_shared_factor(c[0]), as_factor(c[1]), {.type = TENON_TYPE_F32}));
}

Term conv_transpose_op(const Call& c) {
  Sizes& sizes = c.builder.sizes;
  const Dim groups = c.integer("group", 1);
  const Dim channels = sizes.divide(c[1].size(0), groups);
  const Dims taps = spatial_sizes(c[1]);
  const Term by_group = reshape(as_factor(c[1]), joined({groups, channels, c[1].size(1)}, taps));
  const Term weights = reshape(moved(by_group, 1, 2),
                               joined({sizes.multiply(groups, c[1].size(1)), channels}, taps));
  return with_bias(c, convolved(c, as_shared_factor(c[0]), weights,
                                {.transposed = true, .type = TENON_TYPE_F32}));
}

Sweeps pool_sweeps(const Call& c) {
  const Shape& kernel = c.attribute("kernel_shape").integers;
  return {c, spatial_sizes(c[0]), {kernel.begin(), kernel.end()}};
}

Term pooled(decltype(max_pool)* pool, const Term& x, const Sweeps& sweeps) {
  return moved(x.with(pool(channels_last(x).value(), sweeps.kernel(), sweeps.options())), -1, 1);
}

/// The first place of each window's maximum, counted through the whole input.
Term places_of_maxima(const Call& c, const Sweeps& sweeps) {
  Builder& builder = c.builder;
  const Dims image = spatial_sizes(c[0]);
  const Dim area = builder.sizes.product(image);
  const Term pixels = flattened(sweeps.pixels(builder), static_cast<int>(image.size()));
  const Term planes = flattened(cast(c[0], TENON_TYPE_F32), 2);
  const Term values = select(0 <= pixels, gather(planes, pixels, 1), -INFINITY);
  const Term wins =
      (0 <= pixels) & (equal(values, reduce("max", values, 2)) | not_equal(values, values));
  Term pixel = reduce("min", select(wins, pixels, INT32_MAX), 2);
  if (c.flag("storage_order")) {
    Term reversed = builder.size(0);
    for (const Dim size : image | std::views::reverse) {
      reversed = reversed * builder.size(size) + pixel % builder.size(size);
      pixel = pixel / builder.size(size);
    }
    pixel = reversed;
  }
  return reshape(builder.iota(planes.size(0), 2) * builder.size(area) + pixel,
                 joined(c[0].sizes(0, 2), sweeps.outputs()));
}

Results max_pool_op(const Call& c) {
  const Sweeps sweeps = pool_sweeps(c);
  const bool narrow = is_half(c[0].type) && c.builder.half_products;
  const Term x = narrow ? as_shared_factor(c[0]) : cast(c[0], TENON_TYPE_F32);
  Results results = cast(pooled(max_pool, x, sweeps), c[0].type);
  if (c.wants(1)) {
    results.push_back(places_of_maxima(c, sweeps));
  }
  return results;
}

/// The taps of each window along an axis that lie from `low` to before `high`.
Term taps_within(Builder& builder, const Sweep& s, int64_t low, Dim high, int behind) {
  const Term start = builder.iota(s.output, behind) * s.stride - s.before;
  const auto taps_before = [&](const Term& place) {
    return minimum((maximum(place - start, 0) + (s.dilation - 1)) / s.dilation, s.kernel);
  };
  return taps_before(builder.size(high)) - taps_before(builder.size(low));
}

Term average_pool_op(const Call& c) {
  const Sweeps sweeps = pool_sweeps(c);
  const bool counts_padding = c.flag("count_include_pad");
  Term count = c.builder.size(1);
  for (auto behind = static_cast<int>(sweeps.size()); const Sweep& s : sweeps) {
    --behind;
    const bool all_count =
        !c.flag("ceil_mode") && (counts_padding || (s.before == 0 && s.after == 0));
    count = count *
            (all_count
                 ? c.builder.size(s.kernel)
                 : taps_within(c.builder, s, counts_padding ? -s.before : 0,
                               c.builder.sizes.add(s.input, counts_padding ? s.after : 0), behind));
  }
  return pooled(sum_pool, c[0], sweeps) / cast(count, c[0].type);
}

Term lp_pool(const Call& c, const std::function<Term(const Term&)>& sum) {
  const auto power = [&](const Term& base, long double exponent) {
    return map("pow", {base, c.builder.scalar(base.type, exponent)});
  };
  const int64_t p = c.integer("p", 2);
  return power(sum(power(abs(c[0]), p)), 1.0L / p);
}

Axes spatial_axes(const Term& x) {
  Axes axes(std::max(x.rank() - 2, 0));
  std::iota(axes.begin(), axes.end(), 2);
  return axes;
}

}  // namespace

void add_window_ops(OpTable& ops) {
  ops["Conv"] = {"auto_pad dilations group kernel_shape pads strides", conv_op};
  ops["ConvInteger"] = {ops["Conv"].attributes, conv_integer_op};
  ops["ConvTranspose"] = {
      "auto_pad dilations group kernel_shape pads strides output_padding output_shape",
      conv_transpose_op};
  ops["MaxPool"] = {"auto_pad ceil_mode dilations kernel_shape pads strides storage_order",
                    max_pool_op, 2};
  ops["AveragePool"] = {"auto_pad ceil_mode dilations kernel_shape pads strides count_include_pad",
                        in_f32(average_pool_op)};
  ops["LpPool"] = {
      "auto_pad ceil_mode dilations kernel_shape pads strides p", in_f32([](const Call& c) {
        return lp_pool(c, [&](const Term& x) { return pooled(sum_pool, x, pool_sweeps(c)); });
      })};
  ops["GlobalMaxPool"] = {"",
                          [](const Call& c) { return reduce("max", c[0], spatial_axes(c[0])); }};
  ops["GlobalAveragePool"] = {
      "", [](const Call& c) { return reduce("mean", c[0], spatial_axes(c[0])); }};
  ops["GlobalLpPool"] = {"p", in_f32([](const Call& c) {
                           return lp_pool(
                               c, [](const Term& x) { return reduce("sum", x, spatial_axes(x)); });
                         })};
}

}  // namespace tenon::models::onnx
