// Short causal convolutions, whose state is the last few tokens of their input.
#include "error.hpp"
#include "layers/layers.hpp"

namespace tenon::models {

Value convolve(Decoder& d, const Value& x, std::string_view name, int64_t taps, int64_t dilation) {
  if (taps < 2) {
    refuse(d.model.path, "the kernel of its convolutions has 1 tap, and must have at least 2");
  }
  const int64_t channels = x.shape().back().factor;
  const Value weights = d.floats(text(name, ".weight"), {channels, taps});
  const Value state = d.caches.recurrent(with_layer(text(name, ".state"), d.layer),
                                         {(taps - 1) * dilation, channels});
  const Value y = reshape(
      causal_convolution(d.inputs.by_sequence(x), weights, state, d.caches.slots(), dilation),
      {-1, channels});
  const std::string bias = text(name, ".bias");
  return d.has(bias) ? y + d.floats(bias, {channels}) : y;
}

Value mix(Decoder& d, const Value& x, const ShortConvolution& settings) {
  const int64_t width = d.model.width;
  const std::vector<Value> projected =
      d.linear_parts(x, "blk.#.shortconv.in_proj", {{"", width}, {"", width}, {"", width}});
  const Value& input_gate = projected[0];
  const Value& output_gate = projected[1];
  const Value y = convolve(d, input_gate * projected[2], "blk.#.shortconv.conv", settings.taps);
  return d.linear(output_gate * y, "blk.#.shortconv.out_proj", width);
}

}  // namespace tenon::models
