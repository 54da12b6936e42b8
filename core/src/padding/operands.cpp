#include "padding/operands.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::core {
namespace {

using sdk::Term;

bool is_empty(const View& view) { return std::ranges::count(view.shape, Dim(0)) > 0; }

Term filler_term(sdk::ExpressionBuilder& builder, double filler, TenonType type) {
  if (type == TENON_TYPE_F32) {
    return builder.real(static_cast<float>(filler));
  }
  if (std::isfinite(filler)) {
    return builder.integer(static_cast<int64_t>(filler), type);
  }
  const int64_t top = type == TENON_TYPE_I32 ? INT32_MAX : INT64_MAX;
  return builder.integer(filler > 0 ? top : -top - 1, type);
}

/// The elements of the axes from `first` on, if they are one row of a table of `extent` elements.
std::optional<int64_t> row_width(const View& view, int first, Dim extent) {
  int64_t width = 1;
  for (int axis = view.rank(); axis-- > first;) {
    if (!view.shape[axis].constant() || (view.shape[axis] != 1 && view.strides[axis] != width)) {
      return std::nullopt;
    }
    width *= view.shape[axis].factor;
  }
  bool aligned = view.offset % width == 0 && extent.factor % width == 0;
  for (int axis = 0; axis < first; ++axis) {
    aligned = aligned && (view.shape[axis] == 1 || view.strides[axis].factor % width == 0);
  }
  return aligned ? std::optional(width) : std::nullopt;
}

}  // namespace

/// A MAP under construction, whose expression can ask for true sizes.
class Operands::Map {
 public:
  Map(const Operands& owner, Dims shape) : owner_(owner), shape_(std::move(shape)) {}

  Term read(const View& view) {
    const View stretched = broadcast(owner_.graph_, view, shape_);
    const auto number = std::ranges::find(inputs, stretched) - inputs.begin();
    if (number == std::ssize(inputs)) {
      inputs.push_back(stretched);
    }
    return builder.input(number, owner_.graph_[view].type);
  }

  Term true_size(Dim size) {
    Term product = builder.integer(size.factor, TENON_TYPE_I64);
    for (const int64_t symbol : owner_.graph_.symbols.factors_of(size)) {
      product = product * (owner_.is_padded({1, symbol})
                               ? read({.storage = owner_.padding_.sizes, .offset = symbol})
                               : builder.symbol(symbol));
    }
    return product;
  }

  View finish(Term result, TenonType type) {
    Graph& graph = owner_.graph_;
    return graph.add(
        {TENON_OP_MAP, inputs, {graph.temporary(type, shape_)}, {}, builder.finish({result})});
  }

  sdk::ExpressionBuilder builder;
  std::vector<View> inputs;

 private:
  const Operands& owner_;
  Dims shape_;
};

bool Operands::is_padded(Dim dim) const {
  return std::ranges::any_of(graph_.symbols.factors_of(dim),
                             [&](int64_t symbol) { return !padding_.exact.contains(symbol); });
}

bool Operands::reads_in_place(const View& view) const {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] != 1 && is_padded(view.strides[axis])) {
      return is_empty(view);
    }
  }
  return true;
}

bool Operands::writes_in_place(const View& view) const {
  const auto padded = [&](Dim size) { return is_padded(size); };
  const auto first = std::ranges::find_if(view.shape, padded);
  if (first == view.shape.end() || is_empty(view)) {
    return reads_in_place(view);
  }
  // One axis is padded, and at its true size it steps through the whole storage.
  Symbols& symbols = graph_.symbols;
  const View whole = graph_.whole(view.storage);
  return reads_in_place(view) && std::ranges::count_if(view.shape, padded) == 1 &&
         whole.rank() > 0 &&
         symbols.multiply(*first, view.strides[first - view.shape.begin()]) ==
             symbols.multiply(whole.shape[0], whole.strides[0]);
}

Operands::Rows Operands::rows_of(const View& view, int front) {
  const Dim extent = graph_.symbols.product(graph_[view].shape);
  int outer = 0;
  while (!row_width(view, outer, extent)) {
    ++outer;
  }
  const int64_t width = row_width(view, outer, extent).value_or(1);
  const Dim row_count(extent.factor / width, extent.symbol);

  Map map(*this, Dims(view.shape.begin(), view.shape.begin() + outer));
  sdk::ExpressionBuilder& b = map.builder;
  Term row = size_term(b, view.offset / width);
  Term inside = b.integer(1, TENON_TYPE_BOOL);
  for (int axis = 0; axis < outer; ++axis) {
    const Dim size = view.shape[axis];
    const Dim stride = view.strides[axis];
    Term place = b.coordinate(axis);
    if (axis == front) {
      place = place - (size_term(b, size) - map.true_size(size));
      inside = inside & (place >= 0);
    } else if (is_padded(size)) {
      inside = inside & (place < map.true_size(size));
    }
    row = row + place * map.true_size({stride.factor / width, stride.symbol});
  }
  const TenonType type =
      graph_.symbols.largest(row_count) > INT32_MAX ? TENON_TYPE_I64 : TENON_TYPE_I32;
  const View indices = map.finish(cast(select(inside, row, size_term(b, -1)), type), type);
  return {{view.storage, {row_count, width}, {width, 1}},
          reshape(graph_, indices, {graph_.symbols.product(indices.shape)})};
}

void Operands::note_copy(const View& copy, const View& view, int front) {
  if (graph_[view].kind != Storage::Kind::State && graph_.is_whole(view)) {
    padding_.copies[copy.storage] = {view.storage, view.shape,
                                     front == kNone ? Dim(1) : view.shape[front]};
  }
}

View Operands::readable(const View& view, int front) {
  const View source = without_broadcast(view);
  front = view && front != kNone && is_padded(source.shape[front]) ? front : kNone;
  if (is_empty(view) || (front == kNone && reads_in_place(view))) {
    return view;
  }
  const auto [table, indices] = rows_of(source, front);
  const View copy = gather(graph_, table, indices);
  note_copy(copy, source, front);
  return broadcast(graph_, reshape(graph_, copy, source.shape), view.shape);
}

void Operands::write_back(const View& result, const View& view, int front) {
  if (is_empty(view)) {
    return;
  }
  const auto [table, indices] = rows_of(view, front);
  const View rows = reshape(graph_, result, {indices.shape[0], table.shape[1]});
  graph_.add({TENON_OP_SCATTER, {rows, indices}, {table}});
  note_copy(result, view, front);
}

View Operands::masked(const View& view, int axis, double filler) {
  const Dim size = view.shape[axis];
  if (!is_padded(size)) {
    return view;
  }
  const View source = without_broadcast(view);
  Dims shape = source.shape;
  shape[axis] = size;
  Map map(*this, shape);
  const Term value = map.read(source);
  const Term result = select(map.builder.coordinate(axis) < map.true_size(size), value,
                             filler_term(map.builder, filler, value.type()));
  // Storing an FP8 would saturate its infinities.
  const TenonType type = sdk::is_fp8(graph_[view].type) ? value.type() : graph_[view].type;
  return broadcast(graph_, map.finish(result, type), view.shape);
}

View Operands::guarded(const View& indices, Dim rows) {
  Map map(*this, indices.shape);
  const Term index = map.read(indices);
  const Term counts = (map.builder.coordinate(0) < map.true_size(indices.shape[0])) &
                      (cast(index, TENON_TYPE_I64) < map.true_size(rows));
  return map.finish(select(counts, index, index.constant(-1)), index.type());
}

View Operands::clamped(const View& lengths, Dim batch, Dim keys) {
  Map map(*this, {batch});
  const Term all = cast(map.true_size(keys), TENON_TYPE_I32);
  return map.finish(lengths ? minimum(map.read(lengths), all) : all, TENON_TYPE_I32);
}

void Operands::read_true_symbols(Node& map) {
  if (!map.expression.uses(TENON_IR_SYMBOL)) {
    return;
  }
  Map changed(*this, map.outputs[0].shape);
  Terms inputs;
  for (const View& input : map.inputs) {
    inputs.push_back(changed.read(input));
  }
  for (sdk::Instruction& each : map.expression.instructions) {
    if (each.opcode == TENON_IR_SYMBOL) {
      inputs.push_back(changed.true_size({1, each.immediate}));
      each = {.opcode = TENON_IR_INPUT, .type = each.type, .immediate = std::ssize(inputs) - 1};
    }
  }
  map.expression = changed.builder.finish(changed.builder.splice(map.expression, inputs));
  map.inputs = std::move(changed.inputs);
}

}  // namespace tenon::core
