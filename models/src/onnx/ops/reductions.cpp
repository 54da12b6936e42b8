// Reductions, scans and selections along an axis.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/call.hpp"
#include "onnx/ops/integer_reductions.hpp"

namespace tenon::models::onnx {
namespace {

constexpr int64_t kMostRounds = 4096;

using Reducer = std::function<Term(const Term&, const Axes&)>;

Op reduction(Reducer body) {
  return {"axes keepdims noop_with_empty_axes", in_f32([body = std::move(body)](const Call& c) {
            Axes axes = axes_within(c.list_or_input("axes", 1), c[0].rank());
            if (axes.empty() && !c.flag("noop_with_empty_axes")) {
              axes.resize(c[0].rank());
              std::iota(axes.begin(), axes.end(), 0);
            }
            const Term kept = cast(body(c[0], axes), c[0].type);
            std::ranges::sort(axes, std::greater());
            return c.flag("keepdims", true)
                       ? kept
                       : std::accumulate(axes.begin(), axes.end(), kept, squeezed);
          })};
}

Op reduction(Reducer of_floats, Reducer of_integers) {
  return reduction([of_floats = std::move(of_floats), of_integers = std::move(of_integers)](
                       const Term& x, const Axes& axes) {
    return is_float(x.type) ? of_floats(x, axes) : of_integers(x, axes);
  });
}

Term extreme(const char* op, const Term& x, const Axes& axes) {
  const Term found = reduce(op, x, axes);
  const auto [least, most] = range_of(x.type);
  // Over nothing, a narrow integer gets the end of i32's range.
  return found.type == x.type ? found : minimum(maximum(found, least), most);
}

/// ONNX leaves the mean of nothing open, and ONNX Runtime gives 0.
Term mean_over(const Term& x, const Axes& axes) {
  return reduce(x.count() == 0 ? "sum" : "mean", x, axes);
}

Term log_sum_exp_over(const Term& x, const Axes& axes) {
  const Term top = reduce("max", x, axes);
  const Term shift = select(abs(top) < INFINITY, top, 0);
  return log(reduce("sum", exp(x - shift), axes)) + shift;
}

Term reversed(const Term& x, int axis) {
  const int64_t size = fixed(x.shape[axis]);
  return slice(x, axis, size - 1, size, -1);
}

Term arg_op(const Call& c, const char* op) {
  const int axis = c.axis(0);
  require(c[0].shape[axis] != 0, "axis ", axis, " must not be empty");
  const bool last = c.flag("select_last_index");
  Term place = cast(reduce(op, last ? reversed(c[0], axis) : c[0], axis), TENON_TYPE_I64);
  place = last ? c[0].shape[axis].factor - 1 - place : place;
  return c.flag("keepdims", true) ? place : squeezed(place, axis);
}

/// Each round joins every element with the one twice as far back as in the round before.
Term scan_op(const Call& c, const char* op, int nothing) {
  const int axis = axis_within(fixed(c.number(1).size()), c[0].rank());
  Term x = c[0];
  const Dim size = x.shape[axis];
  const auto from = [&](int64_t distance) {
    const Term places = c.builder.iota(size) + (c.flag("reverse") ? distance : -distance);
    const Term inside = (0 <= places) & (places < c.builder.size(size));
    const Term earlier = gather(x, places, axis);
    return nothing == 0 ? earlier
                        : select(reshape(inside, joined({size}, Dims(x.rank() - 1 - axis, 1))),
                                 earlier, nothing);
  };
  x = c.flag("exclusive") ? from(1) : x;
  for (int64_t distance = 1; distance < c.builder.sizes.largest(size); distance *= 2) {
    x = map(op, {x, from(distance)});
  }
  return x;
}

/// Each round takes the first of the best elements that come after the last one taken.
Results top_k_op(const Call& c) {
  const int axis = c.axis(-1);
  const int64_t count = fixed(c.number(1).size());
  require(count >= 0 && count <= std::min(c[0].shape[axis].factor, kMostRounds),
          "its k must be at most the axis's size, and ", kMostRounds);
  Term keys = cast(c[0], is_float(c[0].type) ? TENON_TYPE_F32 : TENON_TYPE_I64);
  keys = is_float(keys.type) ? select(equal(keys, keys), keys, INFINITY) : keys;
  if (!c.flag("largest", true)) {
    keys = is_float(keys.type) ? -keys : ~keys;
  }
  const Term places = c.builder.iota(keys.shape[axis], keys.rank() - 1 - axis);
  Term open = c.builder.scalar(TENON_TYPE_BOOL, 1);
  Terms taken{slice(broadcast(places, keys.shape), axis, 0, 0)};
  for (int64_t round = 0; round < count; ++round) {
    const Term best = reduce("max", select(open, keys, range_of(keys.type).first), axis);
    taken.push_back(reduce("min", select(open & equal(keys, best), places, INT32_MAX), axis));
    open = (keys < best) | (equal(keys, best) & (taken.back() < places));
  }
  const Term indices = concat(taken, axis);
  return {gather_elements(c[0], indices, axis), indices};
}

}  // namespace

Term reduce(const char* op, const Term& x, Axes axes) {
  if (axes.size() < 2) {
    return axes.empty() ? x : reduce(op, x, axes[0]);
  }
  std::ranges::sort(axes, std::greater());
  Term last = x;
  Dims shape = x.shape;
  int end = x.rank();
  for (const int axis : axes) {
    last = moved(last, axis, --end);
    shape[axis] = 1;
  }
  const Dim length = x.builder->sizes.product(last.sizes(end, x.rank()));
  return reshape(reduce(op, reshape(last, joined(last.sizes(0, end), {length})), end), shape);
}

void add_reduction_ops(OpTable& ops) {
  const auto sum = [](const Term& x, const Axes& axes) { return reduce("sum", x, axes); };
  ops["ReduceSum"] = reduction(sum, integers::sum);
  ops["ReduceProd"] =
      reduction([](const Term& x, const Axes& axes) { return reduce("product", x, axes); },
                integers::product);
  ops["ReduceMax"] =
      reduction([](const Term& x, const Axes& axes) { return extreme("max", x, axes); });
  ops["ReduceMin"] =
      reduction([](const Term& x, const Axes& axes) { return extreme("min", x, axes); });
  ops["ReduceMean"] = reduction(mean_over, integers::mean);
  ops["ReduceL1"] =
      reduction([=](const Term& x, const Axes& axes) { return sum(abs(x), axes); }, integers::l1);
  ops["ReduceSumSquare"] = reduction(
      [=](const Term& x, const Axes& axes) { return sum(x * x, axes); }, integers::sum_square);
  ops["ReduceL2"] = reduction(
      [=](const Term& x, const Axes& axes) { return sqrt(sum(x * x, axes)); }, integers::l2);
  ops["ReduceLogSum"] = reduction(
      [=](const Term& x, const Axes& axes) { return log(sum(x, axes)); }, integers::log_sum);
  ops["ReduceLogSumExp"] = reduction(log_sum_exp_over, integers::log_sum_exp);
  ops["ArgMax"] = {"axis keepdims select_last_index",
                   [](const Call& c) { return arg_op(c, "argmax"); }};
  ops["ArgMin"] = {"axis keepdims select_last_index",
                   [](const Call& c) { return arg_op(c, "argmin"); }};
  ops["CumSum"] = {"exclusive reverse", in_f32([](const Call& c) { return scan_op(c, "add", 0); })};
  ops["CumProd"] = {"exclusive reverse",
                    in_f32([](const Call& c) { return scan_op(c, "multiply", 1); })};
  ops["TopK"] = {"axis largest sorted", top_k_op, 2};
}

}  // namespace tenon::models::onnx
