// Ops that make values from attributes and shapes, and the choice between two branches.
#include <algorithm>
#include <cmath>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

template <class Element>
Term listed(const Call& c, const std::vector<Element>& elements, bool single) {
  require(!single || elements.size() == 1, "its value is missing");
  const auto kept = std::make_shared<std::vector<Element>>(elements);
  return c.builder.stored(std::make_shared<Stored>(Stored{
      "", ElementType::of(type_of<Element>()), single ? Shape() : Shape{std::ssize(elements)},
      std::as_bytes(std::span(*kept)), kept}));
}

Term tensor_attribute(const Call& c) {
  require(c.attribute("value").tensor != nullptr, "its value must be a tensor");
  return c.builder.stored(c.attribute("value").tensor);
}

Term constant_op(const Call& c) {
  require(c.node.attributes.size() == 1, "it takes one attribute");
  const auto& [name, attribute] = *c.node.attributes.begin();
  return name == "value"                 ? tensor_attribute(c)
         : name.starts_with("value_int") ? listed(c, attribute.integers, !name.ends_with('s'))
                                         : listed(c, attribute.reals, !name.ends_with('s'));
}

Term shape_op(const Call& c) {
  const int rank = c[0].rank();
  const auto place = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  const int first = place(c.integer("start", 0));
  Numbers sizes;
  std::ranges::transform(c[0].sizes(first, std::max(first, place(c.integer("end", rank)))),
                         std::back_inserter(sizes), Number::of);
  return c.builder.known(TENON_TYPE_I64, {std::ssize(sizes)}, sizes);
}

Term range_op(const Call& c) {
  const Number start = c.number(0);
  const Number limit = c.number(1);
  const Number step = c.number(2);
  require(step.constant() && step.value != 0, "its step must be a number other than 0");
  Sizes& sizes = c.builder.sizes;
  const Dim count = start.constant() && limit.constant()
                        ? Number{std::max(std::ceil(static_cast<double>(limit.value - start.value) /
                                                    static_cast<double>(step.value)),
                                          0.0)}
                              .size()
                        : steps_between(sizes, start.size(), limit.size(), step.whole());
  const Term places = cast(c.builder.iota(count), c[0].type);
  return start.value == 0 && step.value == 1 ? places
                                             : places * reshape(c[2], {}) + reshape(c[0], {});
}

/// Column minus row, for the last two axes.
Term diagonal_of(const Term& x) {
  return x.builder->iota(x.size(-1)) - x.builder->iota(x.size(-2), 1);
}

Term trilu_op(const Call& c) {
  const Term k = c.optional(1) ? reshape(c[1], {}) : c.builder.size(0);
  return select(c.flag("upper", true) ? k <= diagonal_of(c[0]) : diagonal_of(c[0]) <= k, c[0], 0);
}

Term one_hot_op(const Call& c) {
  const Dim depth = c.number(1).size();
  const int axis = axis_within(c.integer("axis", -1), c[0].rank() + 1);
  const Term indices = unsqueezed(cast(c[0], TENON_TYPE_I64), axis);
  const Term places = c.builder.iota(depth, c[0].rank() - axis);
  return select(equal(indices, places) | equal(indices + c.builder.size(depth), places),
                slice(c[2], 0, 1, 1), slice(c[2], 0, 0, 1));
}

}  // namespace

void add_constant_ops(OpTable& ops) {
  ops["Constant"] = {"value value_int value_ints value_float value_floats", constant_op};
  ops["ConstantOfShape"] = {"value", [](const Call& c) {
                              return broadcast(c.has("value") ? reshape(tensor_attribute(c), {})
                                                              : c.builder.scalar(TENON_TYPE_F32, 0),
                                               c.sizes(0));
                            }};
  ops["Shape"] = {"start end", shape_op};
  ops["Size"] = {"", [](const Call& c) { return c.builder.size(c[0].count()); }};
  ops["Range"] = {"stash_type", in_f32(range_op)};
  ops["Trilu"] = {"upper", trilu_op};
  ops["EyeLike"] = {"dtype k", [](const Call& c) {
                      return cast(equal(diagonal_of(c[0]), c.integer("k", 0)),
                                  c.type("dtype", c[0].type));
                    }};
  ops["OneHot"] = {"axis", one_hot_op};
}

}  // namespace tenon::models::onnx
