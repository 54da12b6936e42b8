#include "tenon/sdk/scheme.hpp"

#include <cmath>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/evaluate.hpp"
#include "tenon/sdk/formats/gguf.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::sdk {
namespace {

void require_scale_type(TenonType type) {
  const std::string_view name = type_name(type);
  require(type == TENON_TYPE_NONE || is_float(type) || type == TENON_TYPE_E8M0 ||
              type == TENON_TYPE_F8_E4M3,
          "scales cannot be ", name, ": use f32, f16, bf16, e8m0 or f8_e4m3");
}

}  // namespace

Scheme Scheme::gguf(TenonFormat format) {
  const Format* known = find_gguf(format);
  require(known != nullptr, "the quantization format ", format, " is no GGUF format");
  Scheme scheme{.format = format, .block = known->block, .block_bytes = known->bytes};
  scheme.decoder = decoder_of(*known, scheme);
  return scheme;
}

Scheme Scheme::scaled(TenonType value_type, bool symmetric, int64_t block, TenonType scale_type,
                      TenonType tensor_scale_type) {
  require(block > 0 && block <= INT32_MAX, "a block cannot hold ", block, " values");
  require_scale_type(scale_type);
  require_scale_type(tensor_scale_type);
  require(scale_type != TENON_TYPE_NONE || tensor_scale_type != TENON_TYPE_NONE,
          "a scheme needs block scales, a tensor scale or both");
  const TypeInfo& info = type_info(value_type);
  require(value_type == TENON_TYPE_I8 || is_fp8(value_type) || info.bits < 8,
          "quantized values cannot be ", info.name,
          ": use i8, i4, i2, f8_e4m3, f8_e5m2 or f4_e2m1");
  Scheme scheme{TENON_FORMAT_SCALED,
                value_type,
                symmetric && info.compute_type == TENON_TYPE_I32,
                scale_type,
                tensor_scale_type,
                block,
                divide_up(block * info.bits, 8)};
  // Codes run on without a break, so one decoder serves any size of block.
  scheme.decoder = decoder_of(scaled_codes(value_type, info.bits, 1 << 30), scheme);
  return scheme;
}

Scheme Scheme::from_abi(const TenonScheme* scheme) {
  const TenonScheme source = read_sized(scheme);
  require_scale_type(source.scale_type);
  require_scale_type(source.tensor_scale_type);
  type_info(source.value_type);
  Scheme copy{source.format,
              source.value_type,
              source.symmetric != 0,
              source.scale_type,
              source.tensor_scale_type,
              source.block,
              source.block_bytes,
              Expression::from_abi(source.decoder)};
  verify(copy.decoder);
  require(copy.block > 0 && copy.block_bytes > 0, "the scheme ", copy.name(), " has empty blocks");
  require(copy.decoder.results.size() == 1 && copy.decoder.result_type(0) == TENON_TYPE_F32,
          "the decoder of ", copy.name(), " does not give one f32");
  return copy;
}

std::string Scheme::name() const {
  if (format != TENON_FORMAT_SCALED) {
    const Format* known = find_gguf(format);
    return known != nullptr ? std::string(known->name) : text("format_", format);
  }
  std::string joined = text(type_name(value_type), symmetric ? "s" : "", "_", block);
  if (scale_type != TENON_TYPE_NONE) {
    joined += text("_", type_name(scale_type));
  }
  if (tensor_scale_type != TENON_TYPE_NONE) {
    joined += text("_tensor_", type_name(tensor_scale_type));
  }
  return joined;
}

std::optional<Format> Scheme::description(int64_t length) const {
  if (format != TENON_FORMAT_SCALED) {
    const Format* known = find_gguf(format);
    const bool agrees = known != nullptr && known->block == block && known->bytes == block_bytes;
    return agrees ? std::optional(*known) : std::nullopt;
  }
  const int bits = type_info(value_type).bits;
  if (scale_type == TENON_TYPE_NONE || length <= block) {
    const bool gaps = length > block && block * bits != block_bytes * 8;
    return gaps ? std::nullopt : std::optional(scaled_codes(value_type, bits, 32));
  }
  if (block < 16 || block > 1024 || !std::has_single_bit(static_cast<uint64_t>(block))) {
    return std::nullopt;
  }
  const auto span = static_cast<int>(block);
  Format described = scaled_codes(value_type, bits, std::max(span, 32));
  described.factor = {span, {adjacent(described.bytes, type_info(scale_type).bits)}};
  described.factor_type = scale_type;
  described.bytes += described.block / span * described.factor.bits() / 8;
  return described;
}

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
