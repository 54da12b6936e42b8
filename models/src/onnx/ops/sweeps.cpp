#include "onnx/ops/sweeps.hpp"

namespace tenon::models::onnx {
namespace {

constexpr int64_t kLongestSweep = int64_t{1} << 24;

void share_padding(Sweep& s, int64_t total, bool more_after) {
  s.before = more_after ? total >> 1 : total - (total >> 1);
  s.after = total - s.before;
}

void lay_out(Sizes& sizes, Sweep& s, std::string_view padding, bool rounds_up) {
  const auto last_start = [&] { return sizes.multiply(sizes.add(s.output, -1), s.stride); };
  if (padding.starts_with("SAME")) {
    s.output = sizes.quotient(sizes.add(s.input, s.stride - 1), s.stride);
    const int64_t missing = sizes.settle(sizes.subtract(last_start(), s.input)) + s.reach();
    share_padding(s, std::max<int64_t>(missing, 0), padding == "SAME_UPPER");
    return;
  }
  rounds_up = rounds_up && padding != "VALID";
  const Dim room = sizes.add(
      s.input, s.before + s.after - s.reach() + s.stride + (rounds_up ? s.stride - 1 : 0));
  require(sizes.at_most(s.stride, room), "its window is larger than its padded input");
  s.output = sizes.quotient(room, s.stride);
  if (rounds_up && sizes.at_most(sizes.add(s.input, s.before), last_start())) {
    s.output = sizes.add(s.output, -1);
  }
}

}  // namespace

Sweeps::Sweeps(const Call& c, const Dims& input, const Dims& kernel, bool transposed) {
  const size_t count = kernel.size();
  require(count > 0 && input.size() == count, "its kernel does not suit its input");
  require(count <= 3, "more than three spatial axes are not supported");
  const auto list = [&](std::string_view name, size_t length, int64_t least) {
    Shape values = c.list(name, Shape(length, least));
    require(values.size() == length &&
                std::ranges::all_of(
                    values, [&](int64_t each) { return each >= least && each <= kLongestSweep; }),
            "its ", name, " must be ", length, " numbers from ", least, " to 2^24");
    return values;
  };
  Sizes& sizes = c.builder.sizes;
  const Shape pads = list("pads", 2 * count, 0);
  const std::string_view padding =
      c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (size_t i = 0; i < count; ++i) {
    Sweep& s = emplace_back(input[i], fixed(kernel[i]), list("strides", count, 1)[i],
                            list("dilations", count, 1)[i], pads[i], pads[count + i]);
    require(s.kernel > 0 && s.kernel <= kLongestSweep, "its kernel has a size out of range");
    if (!transposed) {
      lay_out(sizes, s, padding, c.flag("ceil_mode"));
      continue;
    }
    const Dim spread = sizes.multiply(s.input, s.stride);
    const Dim full = sizes.add(spread, list("output_padding", count, 0)[i] + s.reach() - s.stride);
    if (c.has("output_shape") || padding.starts_with("SAME")) {
      const Dim wanted = c.has("output_shape") ? list("output_shape", count, 0)[i] : spread;
      const int64_t excess = sizes.settle(sizes.subtract(full, wanted));
      share_padding(s, std::max<int64_t>(excess, 0), padding == "SAME_UPPER");
      s.after += std::min<int64_t>(excess, 0);
    }
    s.output = sizes.add(full, -s.before - s.after);
    require(s.output.factor >= 0, "its padding is larger than its result");
  }
}

WindowOptions Sweeps::options() const {
  WindowOptions window{.sizes = outputs()};
  for (const Sweep& s : *this) {
    window.strides.emplace_back(s.stride);
    window.dilations.emplace_back(s.dilation);
    window.padding.emplace_back(s.before);
  }
  return window;
}

Dims Sweeps::kernel() const {
  Dims all;
  std::ranges::transform(*this, std::back_inserter(all), &Sweep::kernel);
  return all;
}

Dims Sweeps::outputs() const {
  Dims all;
  std::ranges::transform(*this, std::back_inserter(all), &Sweep::output);
  return all;
}

Term Sweeps::pixels(Builder& builder) const {
  const auto count = static_cast<int>(size());
  Term pixel = builder.size(0);
  Term inside = builder.scalar(TENON_TYPE_BOOL, 1);
  for (int later = count; const Sweep& s : *this) {
    --later;
    const Term at = builder.iota(s.output, count + later) * s.stride +
                    builder.iota(s.kernel, later) * s.dilation - s.before;
    inside = inside & (0 <= at) & (at < builder.size(s.input));
    pixel = pixel * builder.size(s.input) + at;
  }
  return select(inside, pixel, -1);
}

}  // namespace tenon::models::onnx
