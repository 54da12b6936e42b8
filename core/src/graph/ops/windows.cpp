// Convolutions and pools. Their inputs and results have the channels last.
#include <cmath>

#include "graph/ops.hpp"
#include "tenon/sdk/window.hpp"

namespace tenon::core {
namespace {

using sdk::Sweep;
using sdk::Term;
using sdk::Window;

/// Kernels read so many neighbouring channels at once. Fewer are read where they lie.
constexpr int64_t kLeastCopiedChannels = 8;

struct Placement {
  Window window;
  Dims sizes;  // of the result's spatial axes
};

/// A list with a number for each of `count` places, or one for all.
std::vector<int64_t> numbers_of(const Call& call, std::string_view name, size_t count,
                                int64_t usual) {
  const Dims given = call.arguments.contains(name) ? call.list(name) : Dims();
  require(
      given.empty() || (count % given.size() == 0 && std::ranges::all_of(given, &Dim::constant)),
      "its ", name, " must be one number, or one for each spatial axis");
  std::vector<int64_t> all(count, usual);
  for (size_t i = 0; i < count && !given.empty(); ++i) {
    all[i] = given[i % given.size()].factor;
  }
  return all;
}

Placement placement_of(const Call& call, const std::vector<int64_t>& taps, bool transposed) {
  Symbols& symbols = call.graph.symbols;
  const size_t count = taps.size();
  const std::vector<int64_t> strides = numbers_of(call, "strides", count, 1);
  const std::vector<int64_t> dilations = numbers_of(call, "dilations", count, 1);
  const std::vector<int64_t> padding = numbers_of(call, "padding", 2 * count, 0);
  const Dims sizes = call.arguments.contains("sizes") ? call.list("sizes") : Dims();
  require(sizes.empty() || sizes.size() == count, "it needs a size for each spatial axis");
  Placement placement{{}, sizes};
  for (size_t i = 0; i < count; ++i) {
    const Sweep& s =
        placement.window.sweeps.emplace_back(Sweep{taps[i], strides[i], dilations[i], padding[i]});
    require(s.valid() && std::abs(padding[count + i]) <= Sweep::kLimit,
            "its taps, strides and dilations must be from 1 to 2^24, and its padding within 2^24");
    if (!sizes.empty()) {
      continue;
    }
    const Dim input = call.inputs[0].shape[1 + i];
    const int64_t margin = s.padding + padding[count + i] - s.reach();
    const Dim size = transposed
                         ? symbols.add(symbols.multiply(input, s.stride), -s.stride - margin)
                         : symbols.floor_divide(symbols.add(input, margin + s.stride), s.stride);
    require(size.factor >= 0, "its window is larger than its padded input");
    placement.sizes.push_back(size);
  }
  return placement;
}

View with_dense_channels(Graph& graph, const View& given) {
  const View x = plain(graph, given);
  require(x.rank() >= 3 && x.rank() <= 2 + sdk::kMostSpatialAxes && x.size(-1).constant(),
          "it takes [batch, 1 to 3 spatial axes, channels], with a constant number of channels");
  return x.strides.back() == 1 || x.size(-1).factor < kLeastCopiedChannels ? x : copied(graph, x);
}

Dims image_shape(Dim batch, const Dims& sizes, Dim channels) {
  Dims shape = sizes;
  shape.insert(shape.begin(), batch);
  shape.push_back(channels);
  return shape;
}

/// `weights` is [groups, filters, taps, channels].
View convolve(Graph& graph, const View& x, View weights, const View& fill,
              const Placement& placement, TenonType type) {
  if (weights.shape[1] == 1 && weights.shape[3] == 1) {
    // A depthwise kernel reads a tap of neighbouring channels together.
    weights = with_axis_moved(copied(graph, with_axis_moved(weights, 0, 3)), 3, 0);
  }
  const Dim filters = graph.symbols.multiply(weights.shape[0], weights.shape[1]);
  Node node{TENON_OP_CONVOLUTION,
            {x, weights},
            {graph.temporary(type, image_shape(x.shape[0], placement.sizes, filters))},
            placement.window.attributes()};
  if (fill) {
    node.inputs.push_back(converted(graph, fill, TENON_TYPE_I8));
  }
  return graph.add(std::move(node));
}

/// A transposed convolution's results fall into as many phases along an axis as its stride. Each
/// phase is a plain convolution, with every so manyth tap in reverse.
class Phases {
 public:
  Phases(Graph& graph, const Placement& transposed) : graph_(graph), transposed_(transposed) {
    for (size_t i = 0; i < transposed.sizes.size(); ++i) {
      const Sweep& s = transposed.window.sweeps[i];
      const int64_t taps = sdk::divide_up(s.reach(), s.stride);
      const int64_t skipped = (s.padding % s.stride + s.stride) % s.stride;
      skipped_.push_back(skipped);
      plain.window.sweeps.push_back({taps, 1, 1, taps - 1 - (s.padding - skipped) / s.stride});
      plain.sizes.push_back(graph.symbols.floor_divide(
          graph.symbols.add(transposed.sizes[i], skipped + s.stride - 1), s.stride));
      count_ = checked_product(count_, s.stride);
    }
  }

  /// Both are [groups, filters, taps, channels]. The new filters count phases first, and those
  /// count the last axis first.
  View weights(const View& given) {
    const View places = map_to_indices(graph_, {count_, plain.window.taps()},
                                       [&](sdk::ExpressionBuilder& b) { return given_tap(b); });
    const size_t first = places.storage;
    const View picked = gather(graph_, with_axis_moved(given, 2, 0), places);
    const View arranged = copied(graph_, permuted(picked, {2, 0, 3, 1, 4}));
    for (Storage& storage : std::span(graph_.storages).subspan(first)) {
      storage.may_grow = true;
    }
    return reshape(graph_, arranged,
                   {given.shape[0], graph_.symbols.multiply(given.shape[1], count_),
                    plain.window.taps(), given.shape[3]});
  }

  /// Moves the phases from the channels to their axes.
  View interleaved(View y, int64_t groups) {
    Symbols& symbols = graph_.symbols;
    for (auto axis = static_cast<int>(skipped_.size()); axis > 0; --axis) {
      const int64_t stride = transposed_.window.sweeps[axis - 1].stride;
      Dims shape = y.shape;
      const int64_t channels = shape.back().factor / stride;
      const Dim between = symbols.product(std::span(shape).subspan(axis + 1, y.rank() - axis - 2));
      const View split = reshape(graph_, y,
                                 {symbols.product(std::span(shape).first(axis + 1)),
                                  symbols.multiply(between, groups), stride, channels / groups});
      shape[axis] = symbols.multiply(shape[axis], stride);
      shape.back() = channels;
      y = reshape(graph_, with_axis_moved(split, 2, 1), shape);
    }
    for (int axis = 0; axis < std::ssize(skipped_); ++axis) {
      y = slice(graph_, y, 1 + axis, skipped_[axis], transposed_.sizes[axis]);
    }
    return y;
  }

  Placement plain;

 private:
  /// At the coordinates [phase, plain tap]. It is -1 where there is none.
  Term given_tap(sdk::ExpressionBuilder& b) const {
    Term tap = size_term(b, 0);
    Term exists = equal(tap, 0);
    Term phases = b.coordinate(0);
    int64_t later = plain.window.taps();
    for (size_t i = 0; i < skipped_.size(); ++i) {
      const Sweep& s = transposed_.window.sweeps[i];
      const int64_t taps = plain.window.sweeps[i].taps;
      later /= taps;
      const Term back =
          size_term(b, taps - 1) - b.coordinate(1) / size_term(b, later) % size_term(b, taps);
      const Term place = back * size_term(b, s.stride) + phases % size_term(b, s.stride);
      phases = phases / size_term(b, s.stride);
      exists =
          exists & equal(place % size_term(b, s.dilation), 0) & (place < size_term(b, s.reach()));
      tap = tap * size_term(b, s.taps) + place / size_term(b, s.dilation);
    }
    return select(exists, tap, size_term(b, -1));
  }

  Graph& graph_;
  const Placement& transposed_;
  std::vector<int64_t> skipped_;  // results before the first one that is wanted
  int64_t count_ = 1;
};

View convolution_op(const Call& call) {
  Graph& graph = call.graph;
  const View x = with_dense_channels(graph, call.inputs[0]);
  const View given = plain(graph, call.inputs[1]);
  const int64_t groups = call.integer("groups", 1);
  require(given.rank() == x.rank() && std::ranges::all_of(given.shape, &Dim::constant) &&
              groups > 0 && given.shape[0].factor % groups == 0 &&
              x.size(-1) == checked_product(given.size(-1).factor, groups),
          "its weights must be [filters, taps..., channels / groups], and its groups must divide "
          "its filters");
  std::vector<int64_t> taps;
  for (int axis = 1; axis + 1 < given.rank(); ++axis) {
    taps.push_back(given.shape[axis].factor);
  }
  const bool transposed = call.integer("transposed", 0) != 0;
  const Placement placement = placement_of(call, taps, transposed);
  require(placement.window.taps() <= Sweep::kLimit, "its window has more than 2^24 taps");
  const View weights =
      reshape(graph, given,
              {groups, given.shape[0].factor / groups, placement.window.taps(), given.size(-1)});
  TenonType type = call.type(TENON_TYPE_NONE);
  type = type != TENON_TYPE_NONE ? type : product_type(graph[x], graph[weights]);
  if (!transposed) {
    return convolve(graph, x, weights, call.input(2), placement, type);
  }
  require(!call.input(2), "a transposed convolution has no fill");
  Phases phases(graph, placement);
  return phases.interleaved(convolve(graph, x, phases.weights(weights), {}, phases.plain, type),
                            groups);
}

View pool_op(const Call& call, TenonReduction kind) {
  Graph& graph = call.graph;
  const View x = with_dense_channels(graph, call.inputs[0]);
  require(!call.list("taps").empty(), "it needs taps");
  const Placement placement = placement_of(call, numbers_of(call, "taps", x.rank() - 2, 1), false);
  Node node{TENON_OP_POOL,
            {x},
            {graph.temporary(graph[x].type, image_shape(x.shape[0], placement.sizes, x.size(-1)))},
            placement.window.attributes()};
  node.attributes[TENON_ATTRIBUTE_REDUCTION] = {kind};
  return graph.add(std::move(node));
}

/// [results, taps]: the pixel of x that each tap reads, counted through the batch, or -1.
View pixels_of_taps(Graph& graph, const View& x, const View& y, const Window& window) {
  Dims shape = y.shape;
  shape.back() = window.taps();
  const View pixels = map_to_indices(graph, shape, [&](sdk::ExpressionBuilder& b) {
    Term pixel = b.coordinate(0);
    Term inside = pixel >= 0;
    int64_t later = window.taps();
    for (int axis = 1; const Sweep& s : window.sweeps) {
      later /= s.taps;
      const Term tap = b.coordinate(y.rank() - 1) / size_term(b, later) % size_term(b, s.taps);
      const Term at = b.coordinate(axis) * size_term(b, s.stride) + tap * size_term(b, s.dilation) -
                      size_term(b, s.padding);
      const Term size = size_term(b, x.shape[axis++]);
      inside = inside & (at >= 0) & (at < size);
      pixel = pixel * size + at;
    }
    return select(inside, pixel, size_term(b, -1));
  });
  shape.pop_back();
  return reshape(graph, pixels, {graph.symbols.product(shape), window.taps(), 1});
}

}  // namespace

/// Copies out every window, and multiplies or reduces the copies.
bool decompose_window(Graph& graph, const Node& node) {
  const View& x = node.inputs[0];
  const View& y = node.outputs[0];
  const Window window = Window::of(node.attributes, x.rank());
  const View pixels = pixels_of_taps(graph, x, y, window);
  const Dim rows = pixels.shape[0];
  const Dim count = graph.symbols.product(std::span(x.shape).first(x.rank() - 1));
  View patches = reshape(graph, gather(graph, reshape(graph, x, {count, x.size(-1)}), pixels),
                         {rows, window.taps(), x.size(-1)});
  const auto kind = static_cast<TenonReduction>(node.attribute(TENON_ATTRIBUTE_REDUCTION).integer);
  if (node.input(2) || kind == TENON_REDUCE_MAXIMUM) {
    std::vector<View> inputs{patches, pixels};
    if (node.input(2)) {
      inputs.push_back(node.inputs[2]);
    }
    patches = map_into(
        graph, {graph.temporary(graph[x].type, patches.shape)}, inputs,
        [](sdk::ExpressionBuilder& b, const Terms& in) {
          return Terms{select(in[1] >= 0, in[0], in.size() > 2 ? in[2] : b.real(-INFINITY))};
        });
  }
  if (node.op == TENON_OP_POOL) {
    const View pooled = reduce(graph, kind, with_axis_moved(patches, 1, 2), TENON_TYPE_F32);
    copy_into(graph, y, reshape(graph, pooled, y.shape));
    return true;
  }
  const Dims& sizes = node.inputs[1].shape;
  const Dim depth = graph.symbols.multiply(sizes[2], sizes[3]);
  const View by_group =
      with_axis_moved(reshape(graph, patches, {rows, sizes[2], sizes[0], sizes[3]}), 2, 0);
  const View sums = matmul(graph, reshape(graph, by_group, {sizes[0], rows, depth}),
                           reshape(graph, node.inputs[1], {sizes[0], sizes[1], depth}),
                           sdk::compute_type(graph[y].type));
  copy_into(graph, y, reshape(graph, with_axis_moved(sums, 0, 1), y.shape));
  return true;
}

void add_window_ops(std::vector<Op>& ops) {
  ops.push_back({"convolution",
                 2,
                 3,
                 {"strides", "dilations", "padding", "sizes", "groups", "transposed", "type"},
                 convolution_op});
  const auto add_pool = [&](std::string_view name, TenonReduction kind) {
    ops.push_back({name,
                   1,
                   1,
                   {"taps", "strides", "dilations", "padding", "sizes"},
                   [kind](const Call& call) { return pool_op(call, kind); }});
  };
  add_pool("max_pool", TENON_REDUCE_MAXIMUM);
  add_pool("sum_pool", TENON_REDUCE_SUM);
}

}  // namespace tenon::core
