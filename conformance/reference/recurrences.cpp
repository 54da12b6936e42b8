// The causal convolution and linear attention, token by token.
#include <algorithm>
#include <cmath>

#include "reference/arithmetic.hpp"
#include "reference/step.hpp"

namespace tenon::reference {
namespace {

/// Calls `advance(sequence, slot)` on a copy of each sequence's source, and stores it in its
/// target. The node's input `sources` is followed by the targets.
void for_sequences(const Step& step, uint32_t sources,
                   const std::function<void(int64_t, std::vector<Number>&)>& advance) {
  Array& state = step.out(1);
  const int64_t slots = state.shape[0];
  const int64_t size = slots > 0 ? std::ssize(state.elements) / slots : 0;
  for (int64_t sequence = 0; sequence < step.in(0).shape[0]; ++sequence) {
    const int64_t source = step.in(sources).elements[sequence].integer;
    const int64_t target = step.in(sources + 1).elements[sequence].integer;
    std::vector<Number> slot(size);
    if (source >= 0 && source < slots) {
      std::copy_n(state.elements.begin() + source * size, size, slot.begin());
    }
    advance(sequence, slot);
    if (target >= 0 && target < slots) {
      std::ranges::copy(slot, state.elements.begin() + target * size);
    }
  }
}

double length_of(std::span<const Number> vector) {
  double squares = 0;
  for (const Number& each : vector) {
    squares += each.value * each.value;
  }
  return std::sqrt(squares);
}

/// With the error of the sum itself, but not those of its factors.
Number inner_product(std::span<const Number> a, std::span<const Number> b, bool correlated) {
  Sum sum(correlated);
  for (size_t i = 0; i < a.size(); ++i) {
    sum.add(a[i].value * b[i].value, 0);
  }
  return sum.result();
}

/// What a head gets at one token.
struct Token {
  std::span<const Number> query;
  std::span<const Number> key;
  Number log_decay;
  const Number* beta;
};

/// Advances one row of a head's state, and returns its result.
///
/// Each element's error is a bound on the length of the whole row's error. Bounds on single
/// elements would grow at each token, though the step itself makes no vector longer.
Number advance_row(std::span<Number> row, const Token& token, Number value, bool correlated) {
  const Number decay =
      token.log_decay.value == -INFINITY ? Number{} : real(TENON_IR_EXP, token.log_decay);
  double error = row.empty() ? 0 : decay.value * row[0].error + decay.error * length_of(row);
  for (Number& each : row) {
    each.value *= decay.value;
  }
  const double key_length = length_of(token.key);
  Number update = value;
  if (token.beta != nullptr) {
    update = *token.beta * (value - inner_product(row, token.key, correlated));
    error *= std::max(1.0, std::fabs(1 - token.beta->value * key_length * key_length));
  }
  const double terms = length_of(row) + std::fabs(update.value) * key_length;
  error += update.error * key_length + 2 * kF32Rounding * terms;
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] = {row[i].value + update.value * token.key[i].value, error};
  }
  Number result = inner_product(row, token.query, correlated);
  result.error += error * length_of(token.query);
  return result;
}

}  // namespace

void causal_convolution(const Step& step) {
  const Array& x = step.in(0);
  const int64_t channels = x.shape[2];
  const int64_t taps = step.in(1).shape[1];
  const int64_t dilation = step.attribute(TENON_ATTRIBUTE_DILATION).integer;
  const int64_t count = x.shape[1] * channels;
  for_sequences(step, 2, [&](int64_t sequence, std::vector<Number>& rows) {
    const auto first = x.elements.begin() + sequence * count;
    rows.insert(rows.end(), first, first + count);
    for (int64_t i = 0; i < count; ++i) {
      Sum sum(step.correlated);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const double weight = step.in(1).elements[i % channels * taps + tap].value;
        sum.add(weight * rows[i + tap * dilation * channels].value, 0);
      }
      step.out().elements[sequence * count + i] = sum.result();
    }
    rows.erase(rows.begin(), rows.begin() + count);
  });
}

void linear_attention(const Step& step) {
  const int64_t tokens = step.in(0).shape[1];
  const int64_t groups = step.in(0).shape[2];
  const int64_t key_size = step.in(0).shape[3];
  const int64_t heads = step.in(2).shape[2];
  const int64_t value_size = step.in(2).shape[3];
  const bool interleaved = step.attribute(TENON_ATTRIBUTE_INTERLEAVED).integer != 0;
  for_sequences(step, 4, [&](int64_t sequence, std::vector<Number>& state) {
    for (int64_t i = sequence * tokens * heads; i < (sequence + 1) * tokens * heads; ++i) {
      const int64_t head = i % heads;
      const int64_t group = interleaved ? head % groups : head * groups / heads;
      const int64_t start = (i / heads * groups + group) * key_size;
      const Token token{std::span(step.in(0).elements).subspan(start, key_size),
                        std::span(step.in(1).elements).subspan(start, key_size),
                        step.in(3).elements[i], step.has(6) ? &step.in(6).elements[i] : nullptr};
      for (int64_t row = 0; row < value_size; ++row) {
        step.out().elements[i * value_size + row] =
            advance_row(std::span(state).subspan((head * value_size + row) * key_size, key_size),
                        token, step.in(2).elements[i * value_size + row], step.correlated);
      }
    }
  });
}

}  // namespace tenon::reference
