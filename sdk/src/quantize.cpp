// Quantizing and decoding on the host, by the rule in abi/scheme.h.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "tenon/sdk/evaluate.hpp"
#include "tenon/sdk/quantize_rule.hpp"

namespace tenon::sdk {
namespace {

float ideal_scale(const QuantizeRule& rule, float peak, TenonType scale_type) {
  const float top = largest_value(rule.value_type);
  return rule.full_range && scale_type != TENON_TYPE_E8M0 ? peak / -(top + 1)
                                                          : std::fabs(peak) / top;
}

/// Returns the scale as stored.
float store_scale(TenonType type, float scale, std::byte* target) {
  store_element(type, target,
                Scalar::of(std::clamp(scale, -largest_value(type), largest_value(type))));
  const float stored = load_element(type, target).real();
  if (stored == 0) {
    store_element(type, target, Scalar{});
  }
  return stored;
}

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

float largest_value(TenonType type) {
  switch (type) {
    case TENON_TYPE_I8:
      return 127;
    case TENON_TYPE_I4:
      return 7;
    case TENON_TYPE_I2:
      return 1;
    case TENON_TYPE_F4_E2M1:
      return 6;
    case TENON_TYPE_F8_E4M3:
      return 448;
    case TENON_TYPE_F8_E5M2:
      return 57344;
    case TENON_TYPE_F16:
      return 65504;
    case TENON_TYPE_BF16:
      return 0x1.fep127F;
    default:
      return 0x1.fffffep127F;
  }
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
  float scale = ideal_scale(rule, peak, scheme.tensor_scale_type);
  if (scheme.scale_type != TENON_TYPE_NONE) {
    scale = std::fabs(peak) / largest_value(rule.value_type);
    scale /= scheme.scale_type == TENON_TYPE_F8_E4M3 ? largest_value(TENON_TYPE_F8_E4M3) : 1;
  }
  store_scale(scheme.tensor_scale_type, scale, target);
}

void quantize_block(const Scheme& scheme, std::span<const float> values,
                    QuantizedParts<std::byte> target, int64_t block) {
  const QuantizeRule rule = QuantizeRule::of(scheme);
  const bool scale_inside = scheme.format != TENON_FORMAT_SCALED;
  std::byte* codes = target.data + block * scheme.block_bytes;
  std::memset(codes, 0, scheme.block_bytes);

  float step = scale_at(scheme.tensor_scale_type, target.tensor_scale, 0);
  if (rule.scale_type != TENON_TYPE_NONE) {
    const float ideal = ideal_scale(rule, peak_of(values), rule.scale_type);
    std::byte* place = scale_inside ? codes : target.scales + block * type_bytes(rule.scale_type);
    step *= store_scale(rule.scale_type, step == 0 ? 0 : ideal / step, place);
    codes += scale_inside ? 2 : 0;
  }

  const TypeInfo& info = type_info(rule.value_type);
  const float top = largest_value(rule.value_type);
  const float bottom = rule.full_range ? -top - 1 : -top;
  const uint32_t mask = (1U << info.bits) - 1;
  for (size_t j = 0; j < static_cast<size_t>(scheme.block); ++j) {
    const float quotient = j < values.size() && step != 0 ? values[j] / step : 0;
    const float clamped = std::isnan(quotient) ? 0 : std::clamp(quotient, bottom, top);
    const uint32_t code = info.compute_type == TENON_TYPE_F32
                              ? encode_float(rule.value_type, clamped)
                              : static_cast<uint32_t>(std::lrint(clamped)) & mask;
    if (scheme.format == TENON_FORMAT_Q4_0) {
      codes[j % 16] |= static_cast<std::byte>((code ^ 8U) << (j / 16 * 4));
    } else {
      codes[j * info.bits / 8] |= static_cast<std::byte>(code << (j * info.bits % 8));
    }
  }
}

}  // namespace tenon::sdk
