// Resize, one axis at a time.
#include <cmath>
#include <numeric>

#include "onnx/ops/filters.hpp"

namespace tenon::models::onnx {
namespace {

/// How one axis is resized.
struct Stretch {
  int axis;
  Dim from;
  Dim to;
  Term scale;  // f32, which the host knows unless the sizes are symbolic
  float start = 0;
  float end = 1;
};

Term real_size(const Call& c, Dim size) { return cast(c.builder.size(size), TENON_TYPE_F32); }

std::string_view transformation(const Call& c) {
  return c.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

/// Where each element of the result lies in the input. Ties fall as in ONNX Runtime, which uses
/// f32.
Term sources_of(const Call& c, const Stretch& s) {
  const std::string_view mode = transformation(c);
  const Term from = real_size(c, s.from);
  const Term to = real_size(c, s.to);
  const Term x = cast(c.builder.iota(s.to), TENON_TYPE_F32);
  if (mode == "asymmetric" || mode == "tf_half_pixel_for_nn") {
    return (mode == "asymmetric" ? x : x + 0.5) / s.scale;
  }
  if (!mode.starts_with("half_pixel") && c.builder.sizes.equal(s.to, 1)) {
    return mode == "tf_crop_and_resize" ? x + (s.start + s.end) * (from - 1) / 2 : x;
  }
  if (mode == "tf_crop_and_resize") {
    return s.start * (from - 1) + x * (s.end - s.start) * (from - 1) / (to - 1);
  }
  if (mode == "align_corners") {
    return x * (from - 1) / (to - 1);
  }
  const Term centres = (x + 0.5) / s.scale;
  return (mode == "half_pixel_symmetric" ? from / 2 * (1 - to / (s.scale * from)) + centres
                                         : centres) -
         0.5;
}

Term clamped(const Call& c, const Term& places, const Stretch& s) {
  return minimum(maximum(places, 0), real_size(c, s.from) - 1);
}

/// To stand beside x, along an axis and perhaps one more.
Term beside(const Term& values, const Term& x, int axis) {
  return reshape(values, joined(values.shape, Dims(x.rank() - 1 - axis, 1)));
}

Term nearest(const Call& c, const Term& x, const Stretch& s) {
  const std::string_view mode = c.choice(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"});
  const double shift = mode.starts_with("round") ? 0.5 : 0;
  // "simple" is ONNX Runtime's name for what the opsets before 11 do.
  const bool up = mode == "ceil" || mode == "round_prefer_floor" ||
                  (mode == "simple" && s.scale.number().value_or(1) < 1);
  const Term at = sources_of(c, s);
  const Term places = up ? map("ceil", {at - shift}) : map("floor", {at + shift});
  return gather(x, cast(clamped(c, places, s), TENON_TYPE_I32), s.axis);
}

Term filtered(const Call& c, const Term& x, const Stretch& s, bool cubic) {
  if (c.flag("antialias") && !s.scale.number()) {
    throw NeedsFixedSizes{};
  }
  const double a = c.real("cubic_coeff_a", -0.75);
  const long double sharpness =
      c.flag("antialias") ? std::min(s.scale.number().value_or(1), 1.0L) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((cubic ? 2 : 1) / sharpness));
  const Term at = unsqueezed(sources_of(c, s), 1);
  const Term wanted =
      map("floor", {at}) + cast(c.builder.iota(2 * reach) + (1 - reach), TENON_TYPE_F32);
  const Term places = clamped(c, wanted, s);
  const Term d = abs(wanted - at) * sharpness;
  Term weights = cubic ? select(d <= 1, cubic_near(d, a), select(d < 2, cubic_far(d, a), 0))
                       : maximum(1 - d, 0);
  weights = c.flag("exclude_outside") ? select(equal(places, wanted), weights, 0) : weights;
  weights = weights / reduce("sum", weights, 1);
  const Term rows = cast(places, TENON_TYPE_I32);
  // A few taps make one element-wise op.
  constexpr int64_t kMostAddedTaps = 4;
  if (2 * reach > kMostAddedTaps) {
    return squeezed(reduce("sum", gather(x, rows, s.axis) * beside(weights, x, s.axis), s.axis + 1),
                    s.axis + 1);
  }
  Term sum;
  for (int64_t tap = 0; tap < 2 * reach; ++tap) {
    const auto of_tap = [&](const Term& all) { return squeezed(slice(all, 1, tap, 1), 1); };
    const Term term = gather(x, of_tap(rows), s.axis) * beside(of_tap(weights), x, s.axis);
    sum = sum ? sum + term : term;
  }
  return sum;
}

/// An empty input counts as one that is left out.
std::vector<float> reals_of(const Call& c, size_t number) {
  std::vector<float> reals;
  if (c.optional(number) && !(c[number].count() == 0)) {
    for (const Number& each : c.numbers(number)) {
      require(each.constant() && std::abs(each.value) <= kMostLength, "input ", number,
              " must hold numbers of at most 2^24");
      reals.push_back(static_cast<float>(each.value));
    }
  }
  return reals;
}

/// A symbolic size stays so under a whole scale, or one over a power of two.
Dim scaled_size(Sizes& sizes, Dim from, float scale) {
  int exponent = 0;
  if (from.symbol >= 0 && scale >= 1 && scale == std::floor(scale)) {
    return sizes.multiply(from, static_cast<int64_t>(scale));
  }
  if (from.symbol >= 0 && std::frexp(scale, &exponent) == 0.5F && exponent > -24) {
    return sizes.quotient(from, int64_t{1} << (1 - exponent));
  }
  return static_cast<int64_t>(scale * static_cast<float>(sizes.settle(from)));
}

/// The axes that stay as they are have none.
std::vector<Stretch> stretches_of(const Call& c) {
  Sizes& sizes = c.builder.sizes;
  Shape every(c[0].rank());
  std::iota(every.begin(), every.end(), 0);
  const Axes axes = axes_within(c.list("axes", every), c[0].rank());
  const std::vector<float> scales = reals_of(c, 2);
  const Dims lengths = scales.empty() ? c.sizes(3) : Dims();
  const bool crops = transformation(c) == "tf_crop_and_resize";
  const std::vector<float> region = crops ? reals_of(c, 1) : std::vector<float>();
  require(scales.size() + lengths.size() == axes.size() &&
              (region.empty() || region.size() == 2 * axes.size()),
          "its scales, sizes and region must suit its axes");
  const std::string_view policy =
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool one_scale = policy != "stretch" && scales.empty();
  const auto require_length = [&](Dim size, std::string_view verb) {
    require(size.factor > 0 && sizes.at_most(size, kMostLength), "an axis must ", verb,
            " from 1 to 2^24 elements");
  };

  std::vector<Stretch> all;
  for (size_t i = 0; i < axes.size(); ++i) {
    const float start = region.empty() ? 0 : region[i];
    const float end = region.empty() ? 1 : region[axes.size() + i];
    const Dim from = c[0].shape[axes[i]];
    if (!one_scale && start == 0 && end == 1 &&
        (scales.empty() ? sizes.equal(lengths[i], from) : scales[i] == 1)) {
      continue;
    }
    require_length(from, "have");
    const Dim to = scales.empty() ? lengths[i] : scaled_size(sizes, from, scales[i]);
    require_length(to, "get");
    all.push_back({axes[i], from, to,
                   scales.empty() ? real_size(c, to) / real_size(c, from)
                                  : c.builder.scalar(TENON_TYPE_F32, scales[i]),
                   start, end});
  }
  if (one_scale && !all.empty()) {
    const auto ratio = [](const Stretch& s) {
      return static_cast<float>(fixed(s.to)) / static_cast<float>(fixed(s.from));
    };
    const auto [least, most] = std::ranges::minmax(all, {}, ratio);
    const float scale = ratio(policy == "not_larger" ? least : most);
    for (Stretch& s : all) {
      s.scale = c.builder.scalar(TENON_TYPE_F32, scale);
      s.to = static_cast<int64_t>(std::llround(scale * static_cast<float>(s.from.factor)));
      require_length(s.to, "get");
    }
  }
  return all;
}

Term resize_op(const Call& c) {
  const std::string_view mode = c.choice("mode", {"nearest", "linear", "cubic"});
  // It works on the axes as they lie in memory, and on the innermost while the image is smallest.
  Axes order = c[0].order;
  if (order.empty()) {
    order.resize(c[0].rank());
    std::iota(order.begin(), order.end(), 0);
  }
  std::vector<Stretch> stretches = stretches_of(c);
  for (Stretch& s : stretches) {
    s.axis = inverse(order)[s.axis];
  }
  std::ranges::sort(stretches, std::greater(), &Stretch::axis);
  Term y = permute(mode == "nearest" ? c[0] : cast(c[0], TENON_TYPE_F32), order);
  Term outside;
  for (const Stretch& s : stretches) {
    y = mode == "nearest" ? nearest(c, y, s) : filtered(c, y, s, mode == "cubic");
    if (transformation(c) == "tf_crop_and_resize") {
      const Term at = beside(sources_of(c, s), y, s.axis);
      const Term beyond = (at < 0) | (real_size(c, s.from) - 1 < at);
      outside = outside ? outside | beyond : beyond;
    }
  }
  y = outside ? select(~outside, y, c.real("extrapolation_value", 0)) : y;
  return permute(mode == "nearest" ? y : in_type(y, c[0].type), inverse(order));
}

}  // namespace

void add_resize_ops(OpTable& ops) {
  ops["Resize"] = {
      "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
      "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
      resize_op};
}

}  // namespace tenon::models::onnx
