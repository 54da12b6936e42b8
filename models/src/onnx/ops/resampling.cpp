// Resize and GridSample.
#include <cmath>
#include <numeric>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

constexpr int64_t kMostLength = int64_t{1} << 24;  // so that f32 holds each coordinate

/// The two pieces of Keys' cubic filter, at distances up to 1 and from 1 to 2.
template <class Real>
Real cubic_near(const Real& d, double a) {
  return ((a + 2) * d - (a + 3)) * d * d + 1;
}
template <class Real>
Real cubic_far(const Real& d, double a) {
  return (((d - 5) * d + 8) * d - 4) * a;
}

/// Floats keep their value. Integers are rounded, and saturate.
Term in_type(const Term& y, TenonType type) {
  const auto [least, most] = range_of(type);
  return cast(is_float(type) ? y : minimum(maximum(map("round", {y}), least), most), type);
}

/// How one axis is resized.
struct Stretch {
  int axis;
  int64_t from;
  int64_t to;
  float scale;
  float start = 0;
  float end = 1;
};

std::string_view transformation(const Call& c) {
  return c.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

/// Where each element of the result lies in the input. Ties fall as in ONNX Runtime, which uses
/// f32.
std::vector<float> sources_of(const Call& c, const Stretch& s) {
  const std::string_view mode = transformation(c);
  const auto from = static_cast<float>(s.from);
  const auto to = static_cast<float>(s.to);
  const auto source = [&](float x) {
    if (mode == "asymmetric" || mode == "tf_half_pixel_for_nn") {
      return (mode == "asymmetric" ? x : x + 0.5F) / s.scale;
    }
    if (mode == "tf_crop_and_resize") {
      return to > 1 ? s.start * (from - 1) + x * (s.end - s.start) * (from - 1) / (to - 1)
                    : (s.start + s.end) * (from - 1) / 2;
    }
    if (to == 1 && (mode == "align_corners" || mode == "pytorch_half_pixel")) {
      return 0.0F;
    }
    if (mode == "align_corners") {
      return x * (from - 1) / (to - 1);
    }
    const float shift = mode == "half_pixel_symmetric" ? from / 2 * (1 - to / (s.scale * from)) : 0;
    return shift + (x + 0.5F) / s.scale - 0.5F;
  };
  std::vector<float> sources(s.to);
  std::iota(sources.begin(), sources.end(), 0.0F);
  std::ranges::transform(sources, sources.begin(), source);
  return sources;
}

int32_t clamped(double place, const Stretch& s) {
  return static_cast<int32_t>(std::clamp(place, 0.0, static_cast<double>(s.from - 1)));
}

/// With `behind` more axes of size 1.
template <class Element>
Term table(const Call& c, Shape shape, std::vector<Element> elements, int behind = 0) {
  shape.resize(shape.size() + behind, 1);
  return c.builder.term(c.builder.graph.constant("", shape, std::move(elements)));
}

Term nearest(const Call& c, const Term& x, const Stretch& s, const std::vector<float>& sources) {
  const std::string_view mode = c.choice(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"});
  const double shift = mode.starts_with("round") ? 0.5 : 0;
  // "simple" is ONNX Runtime's name for what the opsets before 11 do.
  const bool up =
      mode == "ceil" || mode == "round_prefer_floor" || (mode == "simple" && s.scale < 1);
  std::vector<int32_t> places(s.to);
  std::ranges::transform(sources, places.begin(), [&](double at) {
    return clamped(up ? std::ceil(at - shift) : std::floor(at + shift), s);
  });
  return gather(x, table(c, {s.to}, std::move(places)), s.axis);
}

Term filtered(const Call& c, const Term& x, const Stretch& s, const std::vector<float>& sources,
              bool cubic) {
  const double a = c.real("cubic_coeff_a", -0.75);
  const bool excludes_outside = c.flag("exclude_outside");
  const double sharpness = c.flag("antialias") ? std::min(s.scale, 1.0F) : 1;
  const auto weight = [&](double d) {
    return !cubic ? std::max(1 - d, 0.0) : d <= 1 ? cubic_near(d, a) : d < 2 ? cubic_far(d, a) : 0;
  };
  const auto reach = static_cast<int64_t>(std::ceil((cubic ? 2 : 1) / sharpness));
  const int64_t taps = 2 * reach;
  c.builder.spend(s.to * taps * (sizeof(int32_t) + sizeof(float)));
  std::vector<int32_t> places;
  std::vector<float> weights;
  for (const double at : sources) {
    for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
      const double place = std::floor(at) + static_cast<double>(tap);
      places.push_back(clamped(place, s));
      const bool counts = !excludes_outside || places.back() == place;
      weights.push_back(counts ? static_cast<float>(weight(std::abs(place - at) * sharpness)) : 0);
    }
    const std::span<float> own = std::span(weights).last(taps);
    const float total = std::accumulate(own.begin(), own.end(), 0.0F);
    std::ranges::transform(own, own.begin(), [&](float each) { return each / total; });
  }
  const Term terms = gather(x, table(c, {s.to, taps}, std::move(places)), s.axis) *
                     table(c, {s.to, taps}, std::move(weights), x.rank() - 1 - s.axis);
  return squeezed(reduce("sum", terms, s.axis + 1), s.axis + 1);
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

/// The axes that stay as they are have none, and so may have any size.
std::vector<Stretch> stretches_of(const Call& c) {
  Shape every(c[0].rank());
  std::iota(every.begin(), every.end(), 0);
  const Axes axes = axes_within(c.list("axes", every), c[0].rank());
  const std::vector<float> scales = reals_of(c, 2);
  const Dims sizes = scales.empty() ? c.sizes(3) : Dims();
  const bool crops = transformation(c) == "tf_crop_and_resize";
  const std::vector<float> region = crops ? reals_of(c, 1) : std::vector<float>();
  require(scales.size() + sizes.size() == axes.size() &&
              (region.empty() || region.size() == 2 * axes.size()),
          "its scales, sizes and region must suit its axes");
  const std::string_view policy =
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool one_scale = policy != "stretch" && scales.empty();

  std::vector<Stretch> all;
  for (size_t i = 0; i < axes.size(); ++i) {
    const float start = region.empty() ? 0 : region[i];
    const float end = region.empty() ? 1 : region[axes.size() + i];
    if (!one_scale && start == 0 && end == 1 &&
        (scales.empty() ? sizes[i] == c[0].shape[axes[i]] : scales[i] == 1)) {
      continue;
    }
    const int64_t from = fixed(c[0].shape[axes[i]]);
    require(from > 0 && from <= kMostLength, "an axis must have from 1 to 2^24 elements");
    const auto length = static_cast<float>(from);
    const int64_t to = scales.empty() ? fixed(sizes[i]) : static_cast<int64_t>(scales[i] * length);
    const float scale = scales.empty() ? static_cast<float>(to) / length : scales[i];
    require(to > 0 && to <= kMostLength, "an axis must get from 1 to 2^24 elements");
    all.push_back({axes[i], from, to, scale, start, end});
  }
  if (one_scale && !all.empty()) {
    const auto [least, most] = std::ranges::minmax(all, {}, &Stretch::scale);
    for (Stretch& s : all) {
      s.scale = (policy == "not_larger" ? least : most).scale;
      s.to = std::llround(s.scale * static_cast<float>(s.from));
      require(s.to > 0 && s.to <= kMostLength, "an axis must get from 1 to 2^24 elements");
    }
  }
  return all;
}

Term resize_op(const Call& c) {
  const std::string_view mode = c.choice("mode", {"nearest", "linear", "cubic"});
  Term y = mode == "nearest" ? c[0] : cast(c[0], TENON_TYPE_F32);
  Term outside;
  for (const Stretch& s : stretches_of(c)) {
    const std::vector<float> sources = sources_of(c, s);
    y = mode == "nearest" ? nearest(c, y, s, sources) : filtered(c, y, s, sources, mode == "cubic");
    if (transformation(c) == "tf_crop_and_resize") {
      const Term at = table(c, {s.to}, sources, y.rank() - 1 - s.axis);
      const Term beyond = (at < 0) | (s.from - 1 < at);
      outside = outside ? outside | beyond : beyond;
    }
  }
  y = outside ? select(~outside, y, c.real("extrapolation_value", 0)) : y;
  return mode == "nearest" ? y : in_type(y, c[0].type);
}

/// An element of the input that each sample reads.
struct Tap {
  Term row;     // i64, and negative where it reads a zero
  Term weight;  // left out if it is 1
};

/// Those along one axis, for coordinates from -1 to 1.
std::vector<Tap> taps_of(const Call& c, const Term& coordinates, int64_t size) {
  const bool corners = c.flag("align_corners");
  const std::string_view padding = c.choice("padding_mode", {"zeros", "border", "reflection"});
  const std::string_view mode =
      c.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const auto row = [&](Term place) {
    if (padding == "reflection" && size > 1) {
      const int edge = corners ? 0 : 1;  // whether the element at an edge is repeated
      const int64_t period = 2 * (size - 1 + edge);
      place = select(place < 0, -place - edge, place) % period;
      place = select(place < size, place, period - edge - place);
    }
    place = padding == "zeros" ? select((0 <= place) & (place < size), place, -1)
                               : minimum(maximum(place, 0), size - 1);
    return cast(place, TENON_TYPE_I64);
  };
  const Term at = corners ? (coordinates + 1) / 2 * (size - 1) : ((coordinates + 1) * size - 1) / 2;
  if (mode == "nearest") {
    return {{row(map("round", {at})), {}}};
  }
  const Term below = map("floor", {at});
  const Term d = at - below;
  if (mode.ends_with("linear")) {
    return {{row(below), 1 - d}, {row(below + 1), d}};
  }
  constexpr double kA = -0.75;
  return {{row(below - 1), cubic_far(d + 1, kA)},
          {row(below), cubic_near(d, kA)},
          {row(below + 1), cubic_near(1 - d, kA)},
          {row(below + 2), cubic_far(2 - d, kA)}};
}

/// Interpolates along the spatial axes from `axis` on. `row` is what those before have chosen.
Term sampled(const Term& x, const Term& rows, const std::vector<std::vector<Tap>>& taps,
             size_t axis, const Term& row) {
  if (axis == taps.size()) {
    return gather(rows, squeezed(row, -1));
  }
  Term sum;
  for (const Tap& tap : taps[axis]) {
    const Term next = select(0 <= tap.row, row * fixed(x.shape[2 + axis]) + tap.row, -1);
    Term term = sampled(x, rows, taps, axis + 1, next);
    term = tap.weight ? cast(term, TENON_TYPE_F32) * tap.weight : term;
    sum = sum ? sum + term : term;
  }
  return sum;
}

Term grid_sample_op(const Call& c) {
  const Term& x = c[0];
  const int spatial = x.rank() - 2;
  require(spatial >= 1 && spatial <= 3 && c[1].rank() == x.rank() && c[1].size(-1) == spatial &&
              c[1].size(0) == x.size(0),
          "it must have 1 to 3 spatial axes, and a grid that suits them");
  std::vector<std::vector<Tap>> taps;
  for (int axis = 0; axis < spatial; ++axis) {
    const int64_t size = fixed(x.shape[2 + axis]);
    require(size > 0 && size <= kMostLength, "an axis must have from 1 to 2^24 elements");
    taps.push_back(taps_of(c, cast(slice(c[1], -1, spatial - 1 - axis, 1), TENON_TYPE_F32), size));
  }
  const Term rows = flattened(moved(x, 1, -1), x.rank() - 1);
  const Term y = sampled(x, rows, taps, 0, c.builder.iota(x.size(0), spatial + 1));
  return moved(y.type == x.type ? y : in_type(y, x.type), -1, 1);
}

}  // namespace

void add_resampling_ops(OpTable& ops) {
  ops["Resize"] = {
      "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
      "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
      resize_op};
  ops["GridSample"] = {"align_corners mode padding_mode", grid_sample_op};
}

}  // namespace tenon::models::onnx
