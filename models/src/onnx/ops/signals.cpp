// Fourier transforms, as products with a matrix, and their windows.
#include <cmath>
#include <numbers>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

/// A transform's matrix grows with the square of its length.
constexpr int64_t kLongestTransform = 8192;
constexpr double kLean = 0x1p-40;  // far below any rounding
constexpr int64_t kLongestWindow = 1 << 24;

/// The cosine of so many quarters of `length` steps around the circle. Its zeros are exact.
double cosine(int64_t quarters, int64_t length) {
  const int64_t at = std::abs(quarters) % (4 * length);
  const int64_t from_zero = length - std::min(at, 4 * length - at);
  return std::sin(std::numbers::pi / 2 * static_cast<double>(from_zero) /
                  static_cast<double>(length));
}

/// x is [..., samples, 1 or 2]. Samples past `length` are dropped, and missing ones are zeros. A
/// one-sided inverse takes half of a spectrum, and gives a real signal.
Term transformed(const Term& x, int64_t length, bool onesided, bool inverse = false) {
  const int64_t parts = fixed(x.size(-1));
  require(parts == 1 || parts == 2, "its last axis must have 1 or 2 elements");
  require(length >= 1 && length <= kLongestTransform, "its length must be from 1 to ",
          kLongestTransform);
  const bool to_real = onesided && inverse;
  const int64_t samples = std::min(fixed(x.size(-2)), to_real ? length / 2 + 1 : length);
  const int64_t results = onesided && !inverse ? length / 2 + 1 : length;
  const int64_t result_parts = to_real ? 1 : 2;

  x.builder->spend(results * result_parts * samples * parts * sizeof(float));
  std::vector<float> matrix;
  for (int64_t row = 0; row < results * result_parts; ++row) {
    for (int64_t column = 0; column < samples * parts; ++column) {
      const int64_t sample = column / parts;
      // An imaginary part is a quarter turn on.
      const int64_t quarters = (inverse ? 4 : -4) * sample * (row / result_parts) +
                               length * (column % parts - row % result_parts);
      const bool mirrored = to_real && sample > 0 && 2 * sample < length;
      const double weight = inverse ? (mirrored ? 2 : 1) / static_cast<double>(length) : 1;
      // The first and the middle result of a real signal are real. If one is negative, its phase is
      // pi, but PyTorch's export of atan2 gives -pi unless the imaginary part is above 0.
      const bool leans = !inverse && parts == 1 && row % 2 == 1 && (row - 1) % length == 0;
      matrix.push_back(static_cast<float>(leans ? -kLean * cosine(quarters + length, length)
                                                : weight * cosine(quarters, length)));
    }
  }
  const Term table = x.builder->term(
      x.builder->graph.constant("", {results * result_parts, samples * parts}, std::move(matrix)));
  const Term rows = flattened(slice(x, -2, 0, samples), x.rank() - 2);
  return reshape(matmul(rows, moved(table, 1, 0)),
                 joined(x.sizes(0, x.rank() - 2), {results, result_parts}));
}

Term dft_op(const Call& c) {
  const bool onesided = c.flag("onesided");
  const bool inverse = c.flag("inverse");
  const int axis = axis_within(
      c.optional(2) ? fixed(c.number(2).size()) : c.integer("axis", c.opset < 20 ? 1 : -2),
      c[0].rank());
  require(axis + 1 < c[0].rank(), "its axis must not be the last");
  const int64_t length = c.optional(1)         ? fixed(c.number(1).size())
                         : onesided && inverse ? 2 * (fixed(c[0].shape[axis]) - 1)
                                               : fixed(c[0].shape[axis]);
  return moved(transformed(moved(c[0], axis, -2), length, onesided, inverse), -2, axis);
}

Term stft_op(const Call& c) {
  require(c[0].rank() == 2 || c[0].rank() == 3, "its signal must have two or three axes");
  const Term signal = c[0].rank() == 3 ? c[0] : reshape(c[0], {c[0].size(0), c[0].size(1), 1});
  Sizes& sizes = c.builder.sizes;
  const Dim samples = c[0].size(1);
  const int64_t step = fixed(c.number(1).size());
  const int64_t length = c.optional(3)   ? fixed(c.number(3).size())
                         : c.optional(2) ? fixed(c[2].size(0))
                                         : fixed(samples);
  require(step >= 1 && length >= 1 && sizes.at_most(length, samples),
          "its frames must lie within its signal");
  const Term places =
      c.builder.iota(sizes.quotient(sizes.add(samples, step - length), step), 1) * step +
      c.builder.iota(length);
  const Term frames = gather(signal, places, 1);
  return transformed(c.optional(2) ? frames * reshape(c[2], {length, 1}) : frames, length,
                     c.flag("onesided", true));
}

/// The sum of cosines that goes around the circle 0, 1 and 2 times, with these weights.
Term window_of(const Call& c, std::array<double, 3> weights) {
  const int64_t size = fixed(c.number(0).size());
  require(size >= 1 && size <= kLongestWindow, "its size must be from 1 to 2^24");
  const int64_t period = std::max<int64_t>(c.flag("periodic", true) ? size : size - 1, 1);
  std::vector<float> values(size);
  for (int64_t i = 0; i < size; ++i) {
    values[i] = static_cast<float>(weights[0] + weights[1] * cosine(4 * i, period) +
                                   weights[2] * cosine(8 * i, period));
  }
  return rounded(c.builder.term(c.builder.graph.constant("", {size}, std::move(values))),
                 c.type("output_datatype", TENON_TYPE_F32));
}

Term hamming_op(const Call& c) {
  return c.opset < 29 ? window_of(c, {25 / 46., -21 / 46., 0})
                      : window_of(c, {c.real("alpha", 0.54F), -c.real("beta", 0.46F), 0});
}

}  // namespace

void add_signal_ops(OpTable& ops) {
  ops["DFT"] = {"axis inverse onesided", in_f32(dft_op)};
  ops["STFT"] = {"onesided", in_f32(stft_op)};
  ops["HannWindow"] = {"output_datatype periodic",
                       [](const Call& c) { return window_of(c, {0.5, -0.5, 0}); }};
  ops["BlackmanWindow"] = {"output_datatype periodic",
                           [](const Call& c) { return window_of(c, {0.42, -0.5, 0.08}); }};
  ops["HammingWindow"] = {"output_datatype periodic alpha beta", hamming_op};
}

}  // namespace tenon::models::onnx
