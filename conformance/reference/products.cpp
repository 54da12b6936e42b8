// Matmul, convolution and attention, with the roundings that a request's precision allows.
#include <algorithm>
#include <cmath>

#include "reference/arithmetic.hpp"
#include "reference/step.hpp"

namespace tenon::reference {
namespace {

using Row = std::span<const Number>;

constexpr double kBf16Rounding = 0x1p-8;
constexpr double kTf32Truncation = 0x1p-10;
/// Under a row's scale, f16 loses what is this much smaller than the row's peak.
constexpr double kScaledF16Floor = 0x1p-24;
/// A partial sum of FP8 products that has 14 bits loses this much beside the peaks of both rows.
constexpr double kNarrowSumFloor = 0x1p-11;
constexpr double kHalfOf8BitStep = 1.0 / 254;
/// Two bytes of 127 steps each are the coarsest form that counts as 16 bits.
constexpr double kHalfOf16BitStep = kHalfOf8BitStep / 127;

/// How far the factors of a product may be rounded.
struct Rounding {
  double relative = 0;
  double left_by_peak = 0;  // as a share of the peak of its row
  double right_by_peak = 0;
};

Rounding rounding_of(TenonPrecision precision, const TenonValue& a, const TenonValue& b) {
  const bool quantized = a.scheme != nullptr || b.scheme != nullptr;
  if (precision == TENON_PRECISION_EXACT) {
    return {};
  }
  if (quantized && precision == TENON_PRECISION_HALF) {
    return {2 * kBf16Rounding, b.scheme != nullptr ? kHalfOf16BitStep : 0,
            a.scheme != nullptr ? kHalfOf16BitStep : 0};
  }
  if (quantized) {
    return {2 * kBf16Rounding, b.scheme != nullptr ? kHalfOf8BitStep : 0,
            a.scheme != nullptr ? kHalfOf8BitStep : 0};
  }
  if (precision == TENON_PRECISION_TF32 && bits_of(a.type) == 8 && bits_of(b.type) == 8) {
    return {0, kNarrowSumFloor, kNarrowSumFloor};
  }
  if (a.type != b.type) {
    return {kBf16Rounding, kScaledF16Floor, kScaledF16Floor};
  }
  const bool tf32 = a.type == TENON_TYPE_F32 && precision == TENON_PRECISION_TF32;
  return {tf32 ? 2 * kTf32Truncation : 0};
}

double largest_magnitude(Row row) {
  double most = 0;
  for (const Number& each : row) {
    most = std::isfinite(each.value) ? std::max(most, std::fabs(each.value)) : most;
  }
  return most;
}

Number dot(Row a, double a_peak, Row b, double b_peak, const Rounding& rounding, bool correlated) {
  Sum sum(correlated);
  // A format with a minimum multiplies rounded activations by codes that span twice its values.
  const double a_step = rounding.left_by_peak * a_peak;
  const double b_step = rounding.right_by_peak * b_peak;
  const double shifted = (a_step * b_peak + b_step * a_peak) / 2;
  for (size_t k = 0; k < a.size(); ++k) {
    const double x = std::fabs(a[k].value);
    const double y = std::fabs(b[k].value);
    sum.add(a[k].value * b[k].value, a[k].error * y + b[k].error * x,
            rounding.relative * x * y + a_step * y + b_step * x + shifted);
  }
  return sum.result();
}

Row row_of(const Array& array, int64_t number) {
  return Row(array.elements).subspan(number * array.shape.back(), array.shape.back());
}

/// The row of k and v that holds key `j` of a sequence and a group.
int64_t key_row(const Step& step, int64_t sequence, int64_t j, int64_t group) {
  const std::vector<int64_t>& shape = step.in(1).shape;
  int64_t page = sequence;
  if (step.has(5)) {
    page = std::clamp<int64_t>(row_of(step.in(5), sequence)[j / shape[1]].integer, 0, shape[0] - 1);
  }
  return (page * shape[1] + j % shape[1]) * shape[2] + group;
}

struct Key {
  int64_t row;
  Number score;
};

/// The sequence of a ragged attention's query, and how many of its queries follow that one.
std::pair<int64_t, int64_t> owner_of(const Step& step, int64_t query) {
  const std::vector<Number>& starts = step.in(7).elements;
  int64_t end = step.in(0).shape[1];
  if (end == std::ssize(starts)) {
    return {query, 0};
  }
  int64_t sequence = std::ssize(starts) - 1;
  for (; sequence > 0 && starts[sequence].integer > query; --sequence) {
    end = starts[sequence].integer;
  }
  return {sequence, end - 1 - query};
}

std::vector<Key> visible_keys(const Step& step, int64_t query_row) {
  const std::vector<int64_t>& shape = step.in(0).shape;
  const int64_t queries = shape[1];
  const int64_t heads = shape[2];
  const int64_t head = query_row % heads;
  const int64_t query = query_row / heads % queries;
  const int64_t batch = query_row / heads / queries;
  const auto [sequence, later] =
      step.has(7) ? owner_of(step, query) : std::pair(batch, queries - 1 - query);
  const int64_t capacity = step.in(1).shape[1] * (step.has(5) ? step.in(5).shape[1] : 1);
  const int64_t length =
      step.has(3) ? std::clamp<int64_t>(step.in(3).elements[sequence].integer, 0, capacity)
                  : capacity;
  const int64_t position = length - 1 - later;
  const int64_t window = step.attribute(TENON_ATTRIBUTE_WINDOW).integer;
  const bool causal = step.attribute(TENON_ATTRIBUTE_CAUSAL).integer != 0;
  const Number scale = Number::rounded(step.attribute(TENON_ATTRIBUTE_SCALE).real, 0);
  const double soft_cap = step.attribute(TENON_ATTRIBUTE_SOFT_CAP).real;
  Rounding rounding = rounding_of(step.request.precision, step.described(0), step.described(1));
  if (step.request.precision != TENON_PRECISION_EXACT && step.described(1).type != TENON_TYPE_F32) {
    rounding.relative = kBf16Rounding;  // a scaled query is rounded again
  }

  const Row q = row_of(step.in(0), query_row);
  const double q_peak = largest_magnitude(q);
  std::vector<Key> keys;
  for (int64_t j = 0; j < length; ++j) {
    if ((causal && j > position) || (window > 0 && j <= position - window)) {
      continue;
    }
    const int64_t row = key_row(step, sequence, j, head / (heads / step.in(1).shape[2]));
    const Row k = row_of(step.in(1), row);
    Number score = dot(q, q_peak, k, largest_magnitude(k), rounding, step.correlated) * scale;
    if (const Number cap = Number::rounded(soft_cap, 0); soft_cap > 0) {
      score = cap * real(TENON_IR_TANH, score / cap);
    }
    if (step.has(4)) {
      score = score + row_of(step.in(4), (batch * heads + head) * queries + query)[j];
    }
    if (score.value != -INFINITY) {
      keys.push_back({row, score});
    }
  }
  return keys;
}

}  // namespace

void matmul(const Step& step) {
  const Array& a = step.in(0);
  const Array& b = step.in(1);
  std::vector<Number>& c = step.out().elements;
  const int64_t rows = a.shape[a.shape.size() - 2];
  const int64_t columns = step.out().shape.back();
  const Rounding rounding =
      rounding_of(step.request.precision, step.described(0), step.described(1));
  if (c.empty()) {
    return;
  }
  const auto peaks = [](const Array& array, int64_t count) {
    std::vector<double> each(count);
    for (int64_t row = 0; row < count; ++row) {
      each[row] = largest_magnitude(row_of(array, row));
    }
    return each;
  };
  const std::vector<double> a_peaks = peaks(a, std::ssize(c) / columns);
  const std::vector<double> b_peaks = peaks(b, std::ssize(c) / rows);
  for (int64_t i = 0; i < std::ssize(c); ++i) {
    const int64_t left = i / columns;
    const int64_t right = left / rows * columns + i % columns;
    c[i] = dot(row_of(a, left), a_peaks[left], row_of(b, right), b_peaks[right], rounding,
               step.correlated);
    c[i].integer = step.described(0).type == TENON_TYPE_I8 ? std::llrint(c[i].value) : 0;
  }
}

void indexed_matmul(const Step& step) {
  const Array& b = step.in(1);
  const int64_t columns = b.shape[1];
  const Rounding rounding =
      rounding_of(step.request.precision, step.described(0), step.described(1));
  std::vector<double> b_peaks(b.shape[0] * columns);
  for (int64_t row = 0; row < std::ssize(b_peaks); ++row) {
    b_peaks[row] = largest_magnitude(row_of(b, row));
  }
  for (int64_t row = 0; row < std::ssize(step.in(2).elements); ++row) {
    const int64_t expert = step.in(2).elements[row].integer;
    const Row a = row_of(step.in(0), row);
    const double a_peak = largest_magnitude(a);
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t right = expert * columns + column;
      step.out().elements[row * columns + column] =
          expert >= 0 && expert < b.shape[0]
              ? dot(a, a_peak, row_of(b, right), b_peaks[right], rounding, step.correlated)
              : Number{};
    }
  }
}

void convolution(const Step& step) {
  const Array& weights = step.in(1);
  const int64_t groups = weights.shape[0];
  const int64_t filters = weights.shape[1];
  const int64_t channels = weights.shape[3];
  const int64_t depth = weights.shape[2] * channels;
  const Rounding rounding =
      rounding_of(step.request.precision, step.described(0), step.described(1));
  const Number fill = step.has(2) ? step.in(2).elements[0] : Number{};
  std::vector<Number>& y = step.out().elements;
  for (int64_t start = 0; start < std::ssize(y); start += filters) {
    const int64_t group = start / filters % groups;
    std::vector<Number> patch;
    for (const int64_t pixel : pixels_of_window(step, start / filters / groups)) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        patch.push_back(pixel < 0 ? fill : row_of(step.in(0), pixel)[group * channels + channel]);
      }
    }
    const double peak = largest_magnitude(patch);
    for (int64_t filter = 0; filter < filters; ++filter) {
      const Row row = Row(weights.elements).subspan((group * filters + filter) * depth, depth);
      Number& sum = y[start + filter];
      sum = dot(patch, peak, row, largest_magnitude(row), rounding, step.correlated);
      sum.integer = step.described(0).type == TENON_TYPE_I8 ? std::llrint(sum.value) : 0;
    }
  }
}

void attention(const Step& step) {
  Array& y = step.out();
  const int64_t width = y.shape[3];
  double weight_rounding = 0;
  if (step.request.precision != TENON_PRECISION_EXACT && step.described(2).type != TENON_TYPE_F32) {
    weight_rounding = kBf16Rounding;
  } else if (step.request.precision == TENON_PRECISION_TF32) {
    weight_rounding = 2 * kTf32Truncation;
  }
  for (int64_t row = 0; row * width < std::ssize(y.elements); ++row) {
    const std::vector<Key> keys = visible_keys(step, row);
    const Number sink = step.has(6) ? step.in(6).elements[row % y.shape[2]] : Number{-INFINITY};
    double top = sink.value;
    for (const Key& key : keys) {
      top = std::max(top, key.score.value);
    }
    std::vector<Number> weights;
    Sum total(step.correlated);
    for (const Key& key : keys) {
      const Number& weight = weights.emplace_back(real(TENON_IR_EXP, key.score - Number{top}));
      total.add(weight.value, 0, weight.error + weight_rounding * weight.value);
    }
    if (sink.value != -INFINITY) {
      const Number weight = real(TENON_IR_EXP, sink - Number{top});
      total.add(weight.value, weight.error);
    }
    for (int64_t column = 0; column < width; ++column) {
      Sum sum(step.correlated);
      for (size_t j = 0; j < keys.size(); ++j) {
        const double v = row_of(step.in(2), keys[j].row)[column].value;
        sum.add(weights[j].value * v, 4e-6 * weights[j].value * std::fabs(v),
                (weights[j].error + weight_rounding * weights[j].value) * std::fabs(v));
      }
      y.elements[row * width + column] = keys.empty() ? Number{} : sum.result() / total.result();
    }
  }
}

}  // namespace tenon::reference
