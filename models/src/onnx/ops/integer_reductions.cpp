// Devices have no f64. So each result is computed in i64, which may wrap, and where needed also in
// f32, which tells whether it did.
#include "onnx/ops/integer_reductions.hpp"

#include <cmath>
#include <numbers>

#include "onnx/call.hpp"

namespace tenon::models::onnx::integers {
namespace {

constexpr int kWordBits = 32;
/// Up to a root of so many bits, the f32 estimate's square is within 2^63 of the true sum.
constexpr int kRootBits = 38;

Term as_i64(const Term& x) { return cast(x, TENON_TYPE_I64); }
Term as_f32(const Term& x) { return cast(x, TENON_TYPE_F32); }

Term shifted(const char* op, const Term& x, int bits) {
  return map(op, {x, x.builder->size(bits)});
}

Term clamped(const Term& x, TenonType type) {
  const auto [least, most] = range_of(type);
  return type == TENON_TYPE_I64 ? x : cast(minimum(maximum(x, least), most), type);
}

Term end_of_range(const Term& negative) {
  return select(negative, negative.builder->scalar(TENON_TYPE_I64, INT64_MIN), INT64_MAX);
}

/// `wrapped` is the true value modulo 2^64. The host knows it only if it has not wrapped.
Term saturated(const Term& wrapped, const Term& estimate, TenonType type) {
  if (wrapped.known && type == TENON_TYPE_I64) {
    return wrapped;
  }
  const Term overflows = (0x1.8p63 < abs(estimate)) | (estimate * as_f32(wrapped) < 0);
  return clamped(select(overflows, end_of_range(estimate < 0), wrapped), type);
}

/// A sum of i64 that cannot wrap: high * 2^32 + low, with low from 0 to 2^32 - 1.
struct LongSum {
  LongSum(const Term& x, const Axes& axes) {
    const Term lows = reduce("sum", x & UINT32_MAX, axes);
    high = reduce("sum", shifted("shift_right", x, kWordBits), axes) +
           shifted("shift_right", lows, kWordBits);
    low = lows & UINT32_MAX;
  }

  Term high;
  Term low;
};

/// The plain sum, if that is sure not to wrap.
Term short_sum(const Term& x, const Axes& axes) {
  const Term total = reduce("sum", as_i64(x), axes);
  return x.type != TENON_TYPE_I64 || total.known ? total : Term{};
}

/// The root of the sum of squares, rounded down, by one step of Newton's method from `estimate`.
Term root_of_squares(const Term& x, const Axes& axes, const Term& estimate) {
  const Term squares = reduce("sum", x * x, axes);
  const Term first = as_i64(map("round", {estimate}));
  const Term step = as_f32(squares - first * first) / (2 * maximum(estimate, 1));
  const Term nearest = first + as_i64(map("round", {step}));
  return nearest - as_i64(squares - nearest * nearest < 0);
}

}  // namespace

Term sum(const Term& x, const Axes& axes) {
  if (const Term total = short_sum(x, axes)) {
    return clamped(total, x.type);
  }
  const auto [high, low] = LongSum(x, axes);
  return select((high < INT32_MIN) | (INT32_MAX < high), end_of_range(high < 0),
                shifted("shift_left", high, kWordBits) | low);
}

Term product(const Term& x, const Axes& axes) {
  // Sizes must stay known to the host.
  if (const Term plain = reduce("product", x, axes); plain.known) {
    return plain;
  }
  return saturated(reduce("product", as_i64(x), axes), reduce("product", as_f32(x), axes), x.type);
}

Term mean(const Term& x, const Axes& axes) {
  Dims sizes;
  std::ranges::transform(axes, std::back_inserter(sizes), [&](int axis) { return x.shape[axis]; });
  const Term count = x.builder->size(x.builder->sizes.product(sizes));
  if (const Term total = short_sum(x, axes)) {
    return cast(total / count, x.type);
  }
  // Long division rounds down, and the mean is rounded toward zero.
  const auto [high, low] = LongSum(x, axes);
  const Term carry = (high % count + count) % count;
  const Term rest = shifted("shift_left", carry, kWordBits) | low;
  return shifted("shift_left", (high - carry) / count, kWordBits) + rest / count +
         as_i64((high < 0) & not_equal(rest % count, 0));
}

Term l1(const Term& x, const Axes& axes) {
  return saturated(reduce("sum", abs(as_i64(x)), axes), reduce("sum", abs(as_f32(x)), axes),
                   x.type);
}

Term sum_square(const Term& x, const Axes& axes) {
  return saturated(reduce("sum", as_i64(x) * as_i64(x), axes),
                   reduce("sum", as_f32(x) * as_f32(x), axes), x.type);
}

Term l2(const Term& x, const Axes& axes) {
  const Term estimate = sqrt(reduce("sum", as_f32(x) * as_f32(x), axes));
  const Term bits = as_i64(map("ceil", {log(estimate + 1) / std::numbers::ln2}));
  const Term dropped = minimum(maximum(bits, kRootBits), 64) - kRootBits;
  const Term scale = map("shift_left", {x.builder->size(1), dropped});
  const Term root = root_of_squares(as_i64(x) / scale, axes, estimate / as_f32(scale));
  return saturated(root * scale, estimate, x.type);
}

Term log_sum(const Term& x, const Axes& axes) {
  const auto [high, low] = LongSum(as_i64(x), axes);
  return clamped(as_i64(log(maximum(as_f32(high) * 0x1p32 + as_f32(low), 0))), x.type);
}

Term log_sum_exp(const Term& x, const Axes& axes) {
  const Term top = reduce("max", as_i64(x), axes);
  const Term below = as_i64(x) - top;  // positive only if it wraps
  const Term others = reduce("sum", select(below < 0, exp(as_f32(below)), 0), axes) +
                      maximum(reduce("sum", as_f32(equal(below, 0)), axes) - 1, 0);
  const Term excess = log1p_of(others);
  const Term whole = minimum(as_i64(excess), INT64_MAX - maximum(top, 0));
  // A fraction rounds a negative result up, unless f64 would lose it beside the top.
  const Term rounds_up = (top + whole < 0) & (abs(as_f32(top)) * 0x1p-54 < excess - as_f32(whole));
  return clamped(top + whole + as_i64(rounds_up), x.type);
}

}  // namespace tenon::models::onnx::integers
