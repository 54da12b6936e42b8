// Making terms, and putting them into the graph.
#include "onnx/term.hpp"

#include <algorithm>
#include <cmath>

#include "onnx/unsigned.hpp"

namespace tenon::models::onnx {
namespace {

Shape fixed_shape(const Dims& shape) {
  Shape sizes;
  std::ranges::transform(shape, std::back_inserter(sizes), fixed);
  return sizes;
}

Value constant_of(const Graph& graph, const Stored& stored) {
  if (stored.element.bits != 4) {
    const TenonType type = stored.element.type;
    return from_signed_bits(type, graph.constant(stored.name, {.type = signed_twin(type),
                                                               .shape = stored.shape,
                                                               .data = stored.bytes,
                                                               .owner = stored.owner,
                                                               .key = stored.key,
                                                               .mapped = stored.mapped}));
  }
  std::vector<int8_t> codes(count_of(stored.shape));
  for (int64_t i = 0; i < std::ssize(codes); ++i) {
    codes[i] = static_cast<int8_t>(stored.at(i));
  }
  return cast(graph.constant(stored.name, stored.shape, std::move(codes),
                             derived_key("widened", {&stored})),
              stored.element.type);
}

template <class Element>
Value constant_of(const Graph& graph, const Term& term, Element (*convert)(const Number&)) {
  std::vector<Element> elements;
  std::ranges::transform(*term.known, std::back_inserter(elements), convert);
  return graph.constant("", fixed_shape(term.shape), std::move(elements));
}

Value value_of_known(const Graph& graph, const Term& term) {
  if (term.type == TENON_TYPE_F64) {
    return constant_of<double>(graph, term,
                               [](const Number& each) { return static_cast<double>(each.value); });
  }
  if (is_float(term.type)) {
    const Value reals = constant_of<float>(
        graph, term, [](const Number& each) { return static_cast<float>(each.value); });
    return is_half(term.type) ? reals : cast(reals, term.type);
  }
  const Value factors = constant_of<int64_t>(graph, term, [](const Number& each) {
    return each.value > INT64_MAX ? static_cast<int64_t>(static_cast<uint64_t>(each.value))
                                  : each.whole();
  });
  if (std::ranges::all_of(*term.known, &Number::constant)) {
    return cast(factors, carrier_of(term.type));
  }
  std::vector<Value> sizes;
  for (const Number& each : *term.known) {
    sizes.push_back(reshape(graph.apply("size", {}, {{"count", {each.size()}}}), {1}));
  }
  return cast(reshape(sizes.size() > 1 ? concat(sizes, 0) : sizes[0], term.shape), term.type);
}

}  // namespace

Term Builder::term(const Value& value) {
  TenonValueInfo info{};
  info.size = sizeof info;
  check(tenon_graph_value_info(graph.get(), graph.id_of(value), &info));
  const std::span order(info.order, info.rank);
  return {.builder = this,
          .type = value.type(),
          .shape = value.shape(),
          .order = std::ranges::is_sorted(order) ? Axes() : Axes(order.begin(), order.end()),
          .made = std::make_shared<Value>(value)};
}

Term Builder::stored(std::shared_ptr<const Stored> tensor) {
  Term term{this, tensor->element.type, {tensor->shape.begin(), tensor->shape.end()}};
  const int64_t count = count_of(tensor->shape);
  if (count <= kMostKnown && term.type != TENON_TYPE_F8_E4M3 && term.type != TENON_TYPE_F8_E5M2) {
    Numbers numbers;
    while (std::ssize(numbers) < count) {
      numbers.push_back({tensor->at(std::ssize(numbers))});
    }
    term.known = std::make_shared<Numbers>(std::move(numbers));
  }
  term.stored = std::move(tensor);
  return term;
}

Term Builder::known(TenonType type, const Dims& shape, Numbers numbers) {
  return {this, type, shape, std::make_shared<Numbers>(std::move(numbers))};
}

Term Builder::scalar(TenonType type, long double value) {
  return known(type, {},
               {{is_float(type) && type != TENON_TYPE_F64 ? static_cast<float>(value) : value}});
}

Term Builder::size(Dim count) { return known(TENON_TYPE_I64, {}, {Number::of(count)}); }

Term Builder::iota(Dim count, int behind) {
  const Dims shape = joined({count}, Dims(behind, 1));
  if (count.symbol >= 0 || count.factor > kMostKnown) {
    return reshape(cast(term(tenon::iota(graph, count)), TENON_TYPE_I64), shape);
  }
  Numbers numbers;
  while (std::ssize(numbers) < count.factor) {
    numbers.push_back(Number::of(std::ssize(numbers)));
  }
  return known(TENON_TYPE_I64, shape, std::move(numbers));
}

void Builder::spend(uint64_t bytes) {
  if (bytes > budget) {
    throw Error(TENON_OUT_OF_MEMORY, text("it needs a table of ", bytes, " bytes, and ", budget,
                                          " are free: use smaller inputs"));
  }
  budget -= bytes;
}

Dim Term::size(int64_t axis) const { return shape[axis_within(axis, rank())]; }

std::optional<long double> Term::number() const {
  return known && known->size() == 1 && known->front().constant()
             ? std::optional(known->front().value)
             : std::nullopt;
}

const Value& Term::value() const {
  if (!*made && builder != nullptr) {
    *made = stored ? constant_of(builder->graph, *stored) : value_of_known(builder->graph, *this);
  }
  return *made;
}

Term Term::with(const Value& other) const {
  Term term = builder->term(other);
  term.type = type;
  return term;
}

int axis_within(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "there is no axis ", axis, " among ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims joined(Dims a, const Dims& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

}  // namespace tenon::models::onnx
