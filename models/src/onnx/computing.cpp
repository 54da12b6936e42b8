// The ops on terms that compute.
#include <algorithm>
#include <cmath>

#include "onnx/unsigned.hpp"

namespace tenon::models::onnx {
namespace {

constexpr int64_t kFewRows = 16;

std::optional<Term> map_on_host(std::string_view op, const Terms& operands, const Dims& shape,
                                TenonType type) {
  Builder& builder = *operands[0].builder;
  if (!std::ranges::all_of(operands, [](const Term& each) { return each.known != nullptr; }) ||
      builder.sizes.product(shape).factor > kMostKnown) {
    return std::nullopt;
  }
  Terms spread;
  std::ranges::transform(operands, std::back_inserter(spread),
                         [&](const Term& each) { return broadcast(each, shape); });
  Numbers results;
  Numbers at(operands.size());
  while (results.size() < spread[0].known->size()) {
    std::ranges::transform(spread, at.begin(),
                           [&](const Term& each) { return (*each.known)[results.size()]; });
    const std::optional<Number> result = compute(builder.sizes, op, at, type);
    if (!result) {
      return std::nullopt;
    }
    results.push_back(*result);
  }
  const bool compares = op == "equal" || op == "not_equal" || op.starts_with("less");
  return builder.known(compares ? TenonType{TENON_TYPE_BOOL} : type, shape, std::move(results));
}

/// Computes in the order in which the newest whole operand lies in memory. The result then lies
/// that way too, as a convolution wants it, and the op can join the kernel before it.
Term in_memory_order(Terms operands, const Dims& shape,
                     const std::function<Value(const Terms&)>& compute) {
  const auto rank = static_cast<int>(shape.size());
  const auto age = [&](const Term& each) {
    return *each.made && same_shape(each.shape, shape) ? each.builder->graph.id_of(*each.made) : -1;
  };
  const Term& leader = *std::ranges::max_element(operands, {}, age);
  const Axes order = age(leader) >= 0 ? leader.order : Axes();
  if (order.empty()) {
    return raised(operands[0].builder->term(compute(operands)), rank);
  }
  for (Term& each : operands) {
    each = permute(raised(each, rank), order);
  }
  return permute(operands[0].builder->term(compute(operands)), inverse(order));
}

Term cast_on_device(const Term& x, TenonType type) {
  return in_memory_order({x}, x.shape,
                         [&](const Terms& laid) { return cast(laid[0].value(), type); });
}

/// In f32. The graph's ops mix floats, so an operand needs no f32 copy beside one that is f32.
Term map_halves(const char* op, Terms operands, TenonType type) {
  const bool mixes = std::ranges::any_of(
      operands, [](const Term& each) { return is_half(each.type) && !each.stored && !each.known; });
  const bool has_wide = std::ranges::any_of(operands, [](const Term& each) {
    return !each.stored && !each.known && each.value().type() == TENON_TYPE_F32;
  });
  for (Term& each : operands) {
    if (is_half(each.type) && !each.known && (has_wide || (mixes && each.stored))) {
      each.type = TENON_TYPE_F32;
    }
    each = widened(each);
  }
  const Term result = map(op, operands);
  return is_float(result.type) ? cast(result, type) : result;
}

/// With the sizes that must be equal stated so.
std::pair<Term, Term> fitted_factors(const Term& a, const Term& b) {
  if (a.rank() < 2 || b.rank() < 2) {
    return {a, b};
  }
  Sizes& sizes = a.builder->sizes;
  const Dims batch = sizes.broadcast(a.sizes(0, a.rank() - 2), b.sizes(0, b.rank() - 2));
  const Dim depth = b.size(-2).symbol < 0 ? b.size(-2) : a.size(-1);
  return {fitted(a, joined(batch, {a.size(-2), depth})),
          fitted(b, joined(batch, {depth, b.size(-1)}))};
}

}  // namespace

Term map(const char* op, const Terms& given) {
  Terms operands = given;
  const size_t first = op == std::string_view("select") ? 1 : 0;
  const TenonType type = operands.back().type;
  Dims shape;
  for (size_t i = 0; i < operands.size(); ++i) {
    const TenonType due = i < first ? TenonType{TENON_TYPE_BOOL} : type;
    require(operands[i].type == due, ElementType::of(operands[i].type).name, " stands where ",
            ElementType::of(due).name, " must");
    shape = operands[0].builder->sizes.broadcast(shape, operands[i].shape);
  }
  for (Term& each : operands) {
    each = fitted(each, shape);
  }
  if (is_half(type)) {
    return map_halves(op, operands, type);
  }
  if (std::optional<Term> result = map_on_host(op, operands, shape, type)) {
    return *result;
  }
  if (is_wide_unsigned(type)) {
    return map_unsigned(op, operands);
  }
  const Graph& graph = operands[0].builder->graph;
  return in_memory_order(operands, shape, [&](const Terms& laid) {
    // A number has no type, so one operand must be a tensor.
    const auto literal = [](const Term& each) {
      const std::optional<long double> number = each.number();
      return number && (is_float(each.type) || std::abs(*number) < 0x1p53) ? number : std::nullopt;
    };
    bool typed = !std::ranges::all_of(std::span(laid).subspan(first),
                                      [&](const Term& each) { return literal(each).has_value(); });
    std::vector<Value> values;
    for (const Term& each : laid) {
      const std::optional<long double> number = literal(each);
      const bool is_data = values.size() >= first;
      values.push_back(is_data && number && std::exchange(typed, true)
                           ? graph.number(static_cast<double>(*number))
                           : each.value());
    }
    return graph.apply(op, values);
  });
}

Term cast(const Term& x, TenonType type) {
  if (x.type == type) {
    return x;
  }
  if (is_half(type)) {
    Term wide = cast(x, TENON_TYPE_F32);
    wide.type = type;
    wide.coded = nullptr;
    return wide;
  }
  if (std::optional<Term> result = map_on_host("cast", {x}, x.shape, type)) {
    return *result;
  }
  return is_wide_unsigned(x.type) || is_wide_unsigned(type) ? cast_unsigned(x, type)
                                                            : cast_on_device(x, type);
}

Term as_real(const Term& x) { return x.type == TENON_TYPE_F64 ? x : cast(x, TENON_TYPE_F32); }

Term rounded(const Term& x, TenonType type) {
  return is_half(type) ? cast_on_device(is_wide_unsigned(x.type) ? as_real(x) : x, type)
                       : cast(x, type);
}

Term widened(const Term& x) { return is_half(x.type) ? cast(x, TENON_TYPE_F32) : x; }

Term as_factor(const Term& x) {
  // The value of a known term is f32 again as soon as it is rearranged.
  const bool rounds =
      x.builder->half_products && is_half(x.type) && (x.known || x.value().type() != x.type);
  return rounds ? rounded(x, x.type) : x;
}

Term as_shared_factor(const Term& x) {
  Term factor = as_factor(x);
  *x.made = factor.value();
  return factor;
}

Term reduce(const char* op, const Term& x, int axis) {
  if (is_half(x.type)) {
    const Term result = reduce(op, widened(x), axis);
    return is_float(result.type) ? cast(result, x.type) : result;
  }
  const std::string_view name = op;
  if (is_wide_unsigned(x.type) && name != "sum" && name != "product") {
    const Term found = reduce(op, in_signed_order(x), axis);
    return name.starts_with("arg") ? found : from_signed_order(found, x.type);
  }
  const char* step = name == "sum"       ? "add"
                     : name == "product" ? "multiply"
                     : name == "max"     ? "maximum"
                     : name == "min"     ? "minimum"
                                         : nullptr;
  if (x.known && step != nullptr && is_index(x.type) && x.size(axis).factor > 0) {
    Term total = slice(x, axis, 0, 1);
    for (int64_t i = 1; i < x.size(axis).factor; ++i) {
      total = map(step, {total, slice(x, axis, i, 1)});
    }
    return total;
  }
  return x.builder->term(
      x.builder->graph.apply(op, {x.value()}, {{"axis", {axis}}, {"keep_axis", {1}}}));
}

Term matmul(const Term& given_a, const Term& given_b) {
  const auto [a, b] = fitted_factors(given_a, given_b);
  if (is_float(a.type) && a.type != TENON_TYPE_F64) {
    // A mean of values, weighted by a softmax, is within their range.
    const bool bounded = a.origin == Term::Origin::Softmax && a.builder->half_products;
    const TenonType type = is_half(a.type) && !bounded ? TenonType{TENON_TYPE_F32} : a.type;
    // Only a kernel for few rows takes a norm in. Many pass through memory, and better as halves.
    const bool stored = a.origin == Term::Origin::Norm &&
                        a.builder->sizes.product(a.sizes(0, a.rank() - 1)).factor > kFewRows;
    const Term left = a.origin == Term::Origin::Other || stored ? as_factor(a) : a;
    return a.with(matmul(left.value(), as_factor(b).value(), type));
  }
  // Only bytes have an integer matmul, and f64 has none, so this is a sum of products.
  const Term left = a.rank() == 1 ? raised(a, 2) : a;
  const Term right = b.rank() == 1 ? raised(b, 2) : moved(b, -1, -2);
  require(left.size(-1) == right.size(-1), "the sizes to sum over differ");
  Term product = squeezed(reduce("sum", unsqueezed(left, -2) * unsqueezed(right, -3), -1), -1);
  product = a.rank() == 1 ? squeezed(product, -2) : product;
  return cast(b.rank() == 1 ? squeezed(product, -1) : product, a.type);
}

}  // namespace tenon::models::onnx
