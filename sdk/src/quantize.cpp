// Quantizing and decoding on the host, by the rule in abi/scheme.h.
#include <algorithm>
#include <cmath>

#include "tenon/sdk/evaluate.hpp"
#include "tenon/sdk/quantize_rule.hpp"

namespace tenon::sdk {
namespace {

float scale_at(TenonType type, const std::byte* scales, int64_t number) {
  return type == TENON_TYPE_NONE ? 1
                                 : load_element(type, scales + number * type_bytes(type)).real();
}

}  // namespace

QuantizeRule QuantizeRule::of(const Scheme& scheme) {
  if (scheme.format == TENON_FORMAT_Q8_0) {
    return {TENON_TYPE_I8, false, TENON_TYPE_F16};
  }
  if (scheme.format == TENON_FORMAT_Q4_0) {
    return {TENON_TYPE_I4, true, TENON_TYPE_F16};
  }
  const bool integer = compute_type(scheme.value_type) == TENON_TYPE_I32;
  return {scheme.value_type, integer && !scheme.symmetric, scheme.scale_type};
}

void dequantize(const Scheme& scheme, QuantizedParts<const std::byte> source, int64_t first,
                std::span<float> target, std::span<Scalar> registers) {
  std::array<Scalar, 3> inputs{};
  inputs[2] = Scalar::of(scale_at(scheme.tensor_scale_type, source.tensor_scale, 0));
  for (float& value : target) {
    const int64_t block = first / scheme.block;
    inputs[0] = {first % scheme.block};
    inputs[1] = Scalar::of(scale_at(scheme.scale_type, source.scales, block));
    evaluate(scheme.decoder, {.inputs = inputs, .block = source.data + block * scheme.block_bytes},
             registers);
    value = registers[scheme.decoder.results[0]].real();
    ++first;
  }
}

float peak_of(std::span<const float> values) {
  float highest = 0;
  float lowest = 0;
  for (const float value : values) {
    if (std::isfinite(value)) {
      highest = std::max(highest, value);
      lowest = std::min(lowest, value);
    }
  }
  return highest >= -lowest ? highest : lowest;
}

void write_tensor_scale(const Scheme& scheme, float peak, std::byte* target) {
  const QuantizeRule rule = QuantizeRule::of(scheme);
  const TenonType type = scheme.tensor_scale_type;
  const float top = largest_value(rule.value_type);
  float scale = std::fabs(peak) / top;
  if (scheme.scale_type == TENON_TYPE_F8_E4M3) {
    scale /= largest_value(TENON_TYPE_F8_E4M3);
  } else if (scheme.scale_type == TENON_TYPE_NONE && rule.full_range && type != TENON_TYPE_E8M0) {
    scale = peak / -(top + 1);
  }
  store_element(type, target,
                Scalar::of(std::clamp(scale, -largest_value(type), largest_value(type))));
  if (load_element(type, target).real() == 0) {
    store_element(type, target, Scalar{});
  }
}

}  // namespace tenon::sdk
