// Making terms, and putting them into the graph.
#include "onnx/term.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::models::onnx {
namespace {

Shape fixed_shape(const Dims& shape) {
  Shape sizes;
  std::ranges::transform(shape, std::back_inserter(sizes), fixed);
  return sizes;
}

Value constant_of(const Graph& graph, const Stored& stored) {
  if (stored.element.bits != 4) {
    return graph.constant(stored.name, {.type = stored.element.type,
                                        .shape = stored.shape,
                                        .data = stored.bytes,
                                        .owner = stored.owner,
                                        .key = stored.key});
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
  if (is_float(term.type)) {
    const Value reals = constant_of<float>(
        graph, term, [](const Number& each) { return static_cast<float>(each.value); });
    return is_half(term.type) ? reals : cast(reals, term.type);
  }
  const Value factors =
      constant_of<int64_t>(graph, term, [](const Number& each) { return each.whole(); });
  if (std::ranges::all_of(*term.known, &Number::constant)) {
    return cast(factors, term.type);
  }
  // A device finds a symbol's value by counting.
  const Value one = graph.constant<int64_t>("", {1}, {1});
  std::vector<Value> symbols;
  for (const Number& each : *term.known) {
    symbols.push_back(each.constant() ? one
                                      : sum(broadcast(one, {TenonDim{1, each.symbol}}), 0, true));
  }
  return cast(factors * reshape(concat(symbols, 0), term.shape), term.type);
}

}  // namespace

Term Builder::term(const Value& value) {
  return {.builder = this,
          .type = value.type(),
          .shape = value.shape(),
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
  return known(type, {}, {{is_float(type) ? static_cast<float>(value) : value}});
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

Dims broadcast_shape(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) {
    return broadcast_shape(b, a);
  }
  Dims shape = a;
  auto size = shape.end() - std::ssize(b);
  for (const Dim other : b) {
    require(*size == other || *size == 1 || other == 1, "the shapes do not broadcast");
    *size = other == 1 ? *size : other;
    ++size;
  }
  return shape;
}

std::pair<long double, long double> range_of(TenonType type) {
  if (is_float(type)) {
    return {-INFINITY, INFINITY};
  }
  const long double span =
      type == TENON_TYPE_BOOL ? 2 : std::ldexp(1.0L, ElementType::of(type).bits);
  const long double least = type == TENON_TYPE_BOOL || type == TENON_TYPE_U8 ? 0 : -span / 2;
  return {least, least + span - 1};
}

}  // namespace tenon::models::onnx
