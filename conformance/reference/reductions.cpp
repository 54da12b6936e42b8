// Reductions, scans and orderings of rows.
#include <algorithm>
#include <cmath>

#include "reference/arithmetic.hpp"
#include "reference/step.hpp"

namespace tenon::reference {
namespace {

Number extreme(std::span<const Number> row, TenonType type, int64_t kind) {
  const bool most = kind == TENON_REDUCE_MAXIMUM || kind == TENON_REDUCE_ARG_MAXIMUM;
  size_t best = 0;
  double error = 0;
  for (size_t i = 0; i < row.size() && !std::isnan(row[best].value); ++i) {
    const Number& low = most ? row[best] : row[i];
    const Number& high = most ? row[i] : row[best];
    if (is_real(type) ? std::isnan(row[i].value) || low.value < high.value
                      : low.integer < high.integer) {
      best = i;
    }
    error = std::max(error, row[i].error);
  }
  if (kind >= TENON_REDUCE_ARG_MAXIMUM) {
    return Number::whole(static_cast<int64_t>(best));
  }
  if (row.empty()) {
    const int64_t top = type == TENON_TYPE_I32 ? INT32_MAX : INT64_MAX;
    return {most ? -INFINITY : INFINITY, 0, most ? -top - 1 : top};
  }
  return {row[best].value, error, row[best].integer};
}

}  // namespace

Number sum_of(std::span<const Number> row, bool correlated) {
  Sum sum(correlated);
  for (const Number& each : row) {
    sum.add(each.value, each.error);
  }
  return sum.result();
}

Number reduced(std::span<const Number> row, TenonType type, int64_t kind, bool correlated) {
  if (kind >= TENON_REDUCE_MAXIMUM) {
    return extreme(row, type, kind);
  }
  if (kind == TENON_REDUCE_SUM && is_real(type)) {
    return sum_of(row, correlated);
  }
  TenonInstruction combine{};
  combine.opcode = kind == TENON_REDUCE_SUM ? TENON_IR_ADD : TENON_IR_MULTIPLY;
  Number result = Number::whole(kind == TENON_REDUCE_SUM ? 0 : 1);
  for (const Number& each : row) {
    result = compute(combine, is_real(type) ? TenonType{TENON_TYPE_F32} : type, result, each, {});
  }
  return result;
}

void reduce(const Step& step) {
  const int64_t kind = step.attribute(TENON_ATTRIBUTE_REDUCTION).integer;
  const int64_t length = step.in(0).shape.back();
  for (int64_t i = 0; i < std::ssize(step.out().elements); ++i) {
    step.out().elements[i] = reduced(std::span(step.in(0).elements).subspan(i * length, length),
                                     step.described(0).type, kind, step.correlated);
  }
}

void scan(const Step& step) {
  const int64_t kind = step.attribute(TENON_ATTRIBUTE_REDUCTION).integer;
  const TenonType type = step.described(0).type;
  const int64_t length = step.in(0).shape.back();
  std::vector<Number>& y = step.out().elements;
  Sum sum(step.correlated);
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const Number& x = step.in(0).elements[i];
    const auto segment = [&](int64_t back) {
      return step.in(1).elements[i % length - back].integer;
    };
    const bool starts = i % length == 0 || (step.has(1) && segment(0) != segment(1));
    if (kind == TENON_REDUCE_SUM && is_real(type)) {
      sum = starts ? Sum(step.correlated) : sum;
      sum.add(x.value, x.error);
      y[i] = sum.result();
    } else {
      y[i] = starts ? x : reduced(std::array{y[i - 1], x}, type, kind, step.correlated);
    }
  }
}

void sort(const Step& step) {
  const int64_t length = step.in(0).shape.back();
  std::vector<Number>& places = step.out().elements;
  for (int64_t start = 0; start < std::ssize(places); start += length) {
    const std::span row = std::span(places).subspan(start, length);
    for (int64_t i = 0; i < length; ++i) {
      row[i] = Number::whole(i);
    }
    std::ranges::stable_sort(row, {}, [&](const Number& place) {
      const Number& x = step.in(0).elements[start + place.integer];
      return std::tuple(std::isnan(x.value), std::isnan(x.value) ? 0 : x.value, x.integer);
    });
  }
}

/// Each round takes the first of the greatest values that are left.
void top_k(const Step& step) {
  const int64_t length = step.in(0).shape.back();
  const int64_t count = step.out().shape.back();
  std::vector<bool> taken(step.in(0).elements.size());
  for (int64_t place = 0; place < std::ssize(step.out().elements); ++place) {
    const int64_t start = place / count * length;
    const auto value = [&](int64_t i) { return step.in(0).elements[start + i].value; };
    int64_t best = -1;
    for (int64_t i = 0; i < length; ++i) {
      if (!taken[start + i] && (best < 0 || value(i) > value(best) ||
                                (std::isnan(value(i)) && !std::isnan(value(best))))) {
        best = i;
      }
    }
    taken[start + best] = true;
    step.out(0).elements[place] = step.in(0).elements[start + best];
    step.out(1).elements[place] = Number::whole(best);
  }
}

}  // namespace tenon::reference
