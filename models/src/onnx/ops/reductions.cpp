// Reductions, scans and selections along an axis.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/call.hpp"
#include "onnx/ops/integer_reductions.hpp"
#include "onnx/unsigned.hpp"

namespace tenon::models::onnx {
namespace {

/// To find more of the best than this, sorting the whole row is the faster.
constexpr int64_t kMostRounds = 128;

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
  return slice(x, axis, x.builder->sizes.add(x.shape[axis], -1), x.shape[axis], -1);
}

Term arg_op(const Call& c, const char* op) {
  const int axis = c.axis(0);
  require(c[0].shape[axis] != 0, "axis ", axis, " must not be empty");
  const bool last = c.flag("select_last_index");
  Term place = cast(reduce(op, last ? reversed(c[0], axis) : c[0], axis), TENON_TYPE_I64);
  place = last ? c.builder.size(c[0].shape[axis]) - 1 - place : place;
  return c.flag("keepdims", true) ? place : squeezed(place, axis);
}

Term along(const char* op, const Term& x, int axis) {
  return x.builder->term(x.builder->graph.apply(op, {x.value()}, {{"axis", {axis}}}));
}

/// `scan` takes the axis in its order. `nothing` is what it gives for no elements.
Term scan_op(const Call& c, const std::function<Term(const Term&, int)>& scan,
             long double nothing) {
  const int axis = axis_within(fixed(c.number(1).size()), c[0].rank());
  Term x = c.flag("reverse") ? reversed(c[0], axis) : c[0];
  if (c.flag("exclusive") && x.shape[axis] != 0) {
    const Term earlier = slice(x, axis, 0, c.builder.sizes.add(x.shape[axis], -1));
    x = padded(earlier, axis, 1, 0, c.builder.scalar(x.type, nothing));
  }
  x = cast(scan(x, axis), x.type);
  return c.flag("reverse") ? reversed(x, axis) : x;
}

Op scanning(const char* op, int nothing) {
  return {"exclusive reverse", in_f32([=](const Call& c) {
            return scan_op(c, [&](const Term& x, int axis) { return along(op, x, axis); }, nothing);
          })};
}

Results top_k_op(const Call& c) {
  Sizes& sizes = c.builder.sizes;
  const int axis = c.axis(-1);
  const Dim count = c.number(1).size();
  require(count.factor >= 0 && sizes.at_most(count, c[0].shape[axis]),
          "its k must be at most the axis's size");
  Term keys = is_float(c[0].type) ? as_real(c[0]) : cast(in_signed_order(c[0]), TENON_TYPE_I64);
  keys = is_float(keys.type) ? select(equal(keys, keys), keys, INFINITY) : keys;
  const bool few = keys.type == TENON_TYPE_F32 && count.symbol < 0 && count.factor > 0 &&
                   count.factor <= kMostRounds && keys.shape[axis].symbol < 0;
  // top_k takes the greatest first, and argsort the least.
  if (c.flag("largest", true) != few) {
    keys = is_float(keys.type) ? -keys : ~keys;
  }
  const Term places =
      few ? moved(c.builder.term(top_k(moved(keys, axis, -1).value(), count.factor).indices), -1,
                  axis)
          : slice(along("argsort", keys, axis), axis, 0, count);
  const Term indices = cast(places, TENON_TYPE_I64);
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
  ops["CumSum"] = scanning("cumsum", 0);
  ops["CumProd"] = scanning("cumprod", 1);
  ops["TopK"] = {"axis largest sorted", top_k_op, 2};
}

}  // namespace tenon::models::onnx
