// GridSample.
#include "onnx/ops/filters.hpp"

namespace tenon::models::onnx {
namespace {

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

void add_grid_sample_ops(OpTable& ops) {
  ops["GridSample"] = {"align_corners mode padding_mode", grid_sample_op};
}

}  // namespace tenon::models::onnx
