// The ops whose result's size depends on data. The host runs them.
#include <cmath>
#include <numeric>

#include "onnx/ops/arrays.hpp"
#include "onnx/runner.hpp"

namespace tenon::models::onnx {
namespace {

Shape places_not_zero(const Stored& array) {
  Shape places;
  const bool bytes = array.element.bits == 8 && !is_float(array.element.type);
  for (int64_t i = 0, count = count_of(array.shape); i < count; ++i) {
    if (bytes ? array.bytes[i] != std::byte{0} : array.at(i) != 0) {
      places.push_back(i);
    }
  }
  return places;
}

/// An array whose size along one axis may differ in the next run.
Held with_varying_axis(Stored array, int axis) {
  std::vector<bool> varying(array.shape.size());
  varying[axis] = true;
  return Held::of(std::move(array), std::move(varying));
}

Helds non_zero_op(const HostCall& c) {
  const Shape& shape = c[0].on_host().shape;
  Shape places = places_not_zero(c[0].on_host());
  Shape coordinates(shape.size() * places.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    for (size_t i = 0; i < places.size(); ++i) {
      coordinates[axis * places.size() + i] = places[i] % shape[axis];
      places[i] /= shape[axis];
    }
  }
  return {with_varying_axis(Stored::of({std::ssize(shape), std::ssize(places)}, coordinates), 1)};
}

/// Input 0, flat unless the node has an axis.
std::pair<Stored, int> with_its_axis(const HostCall& c) {
  Stored x = c[0].on_host();
  x.shape = c.has("axis") ? x.shape : Shape{count_of(x.shape)};
  return {x, axis_within(c.integer("axis", 0), static_cast<int>(x.shape.size()))};
}

Helds compress_op(const HostCall& c) {
  const auto [x, axis] = with_its_axis(c);
  const Shape places = places_not_zero(c[1].on_host());
  require(places.empty() || places.back() < x.shape[axis], "its condition is longer than its axis");
  return {with_varying_axis(picked(x, axis, places), axis)};
}

Helds unique_op(const HostCall& c) {
  const auto [x, axis] = with_its_axis(c);
  const auto before = [](const std::vector<long double>& a, const std::vector<long double>& b) {
    return std::ranges::lexicographical_compare(
        a, b, [](auto u, auto v) { return std::isnan(v) ? !std::isnan(u) : u < v; });
  };
  std::map<std::vector<long double>, Shape, decltype(before)> found;
  for (int64_t place = 0; place < x.shape[axis]; ++place) {
    const Stored part = sliced(x, axis, place, 1);
    std::vector<long double> key(count_of(part.shape));
    std::ranges::generate(key, [&, i = 0]() mutable { return part.at(i++); });
    found[key].push_back(place);
  }
  std::vector<Shape> groups;
  std::ranges::transform(found, std::back_inserter(groups),
                         [](auto& each) { return std::move(each.second); });
  if (!c.flag("sorted", true)) {
    std::ranges::sort(groups);
  }
  Shape firsts;
  Shape group_of(x.shape[axis]);
  Shape counts;
  for (const Shape& group : groups) {
    std::ranges::for_each(group, [&](int64_t place) { group_of[place] = std::ssize(firsts); });
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  Helds results{with_varying_axis(picked(x, axis, firsts), axis)};
  for (const Shape& list : {firsts, group_of, counts}) {
    results.push_back(with_varying_axis(Stored::of({std::ssize(list)}, list), 0));
  }
  return results;
}

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  /// From two corners, or from a centre and its sizes.
  Box(std::span<const float> given, bool centred) : low{}, high{} {
    for (size_t i = 0; i < 2; ++i) {
      const float half = given[2 + i] / 2;
      low[i] = centred ? given[i] - half : std::min(given[i], given[2 + i]);
      high[i] = centred ? given[i] + half : std::max(given[i], given[2 + i]);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  bool overlaps(const Box& other, float most) const {
    const float first = std::min(high[0], other.high[0]) - std::max(low[0], other.low[0]);
    const float second = std::min(high[1], other.high[1]) - std::max(low[1], other.low[1]);
    return first > 0 && second > 0 &&
           first * second / (area() + other.area() - first * second) > most;
  }
};

Helds non_max_suppression_op(const HostCall& c) {
  const std::span<const int64_t> shape = c[1].shape();
  require(shape.size() == 3 && std::ranges::equal(c[0].shape(), Shape{shape[0], shape[2], 4}),
          "its boxes must be [batch, count, 4], and its scores [batch, classes, count]");
  const int64_t count = shape[2];
  const std::vector<float> corners = floats_of(c[0].on_host());
  const std::vector<float> all_scores = floats_of(c[1].on_host());
  const long double most_kept = c.given(2) ? c.number(2) : 0;
  const auto most_overlap = static_cast<float>(c.given(3) ? c.number(3) : 0);
  const long double least_score = c.given(4) ? c.number(4) : -INFINITY;
  const bool centred = c.flag("center_point_box");
  Shape chosen;
  for (int64_t list = 0; list < shape[0] * shape[1]; ++list) {
    const int64_t image = list / shape[1];
    const std::span<const float> scores = std::span(all_scores).subspan(list * count, count);
    Shape order(count);
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](int64_t i) {
      return std::isnan(scores[i]) || (c.given(4) && scores[i] <= least_score);
    });
    std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
    std::vector<Box> kept;
    for (auto i = order.begin(); i != order.end() && std::ssize(kept) < most_kept; ++i) {
      const Box box{std::span(corners).subspan((image * count + *i) * 4, 4), centred};
      if (std::ranges::none_of(
              kept, [&](const Box& other) { return box.overlaps(other, most_overlap); })) {
        kept.push_back(box);
        chosen.insert(chosen.end(), {image, list % shape[1], *i});
      }
    }
  }
  return {with_varying_axis(Stored::of({std::ssize(chosen) / 3, 3}, chosen), 0)};
}

}  // namespace

void add_selection_ops(OpTable& ops) {
  ops["NonZero"] = Op::hosted("", non_zero_op);
  ops["Compress"] = Op::hosted("axis", compress_op);
  ops["Unique"] = Op::hosted("axis sorted", unique_op, 4);
  ops["NonMaxSuppression"] = Op::hosted("center_point_box", non_max_suppression_op);
}

}  // namespace tenon::models::onnx
