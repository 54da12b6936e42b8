// The C API: what GGUF's quantization formats are.
#include <cmath>

#include "api/handles.hpp"
#include "encoding/block_encoder.hpp"
#include "support/parallel.hpp"
#include "tenon/sdk/formats/gguf.hpp"
#include "tenon/sdk/sized.hpp"

using namespace tenon;
using namespace tenon::core;

namespace {

const sdk::Format& format_of(TenonFormat id) {
  const sdk::Format* format = sdk::find_gguf(id);
  require(format != nullptr, "the quantization format ", id, " is no GGUF format");
  return *format;
}

/// Each slice of a float field is whole bytes, or lies within one.
float float_entry(const sdk::Field& field, TenonType type, const uint8_t* block, int entry) {
  uint32_t bits = 0;
  for (int place = 0, i = 0; place < field.bits(); place += field.slices[i++].width) {
    const int64_t bit = field.slices[i].bit(entry);
    const int width = field.slices[i].width;
    const uint32_t bytes = block[bit / 8] | (width > 8 ? block[bit / 8 + 1] << 8U : 0);
    bits |= (bytes >> bit % 8 & ((1U << width) - 1)) << place;
  }
  if (type == TENON_TYPE_E8M0) {
    return std::ldexp(1.0F, static_cast<int>(bits) - 128);
  }
  return type == TENON_TYPE_F16 ? sdk::decode_float(type, bits)
                                : sdk::decode_float(type, std::min(bits & 127U, 126U));
}

}  // namespace

TenonStatus tenon_format_info(TenonFormat format, TenonFormatInfo* info) {
  return api_call([&] {
    const sdk::Format& known = format_of(format);
    sdk::write_sized(&given(info, "info"),
                     {sizeof(TenonFormatInfo), static_cast<uint32_t>(known.gguf_type),
                      known.name.data(), known.block, known.bytes});
  });
}

TenonStatus tenon_format_peaks(TenonFormat format, const void* blocks, uint64_t count,
                               float* peaks) {
  return api_call([&] {
    const sdk::Format& known = format_of(format);
    require(count == 0 || (blocks != nullptr && peaks != nullptr), "blocks or peaks is NULL");
    const float top = known.gain * static_cast<float>(known.top() * known.scales.extreme());
    const auto top_minimum = static_cast<float>(known.minima.extreme());
    const int factors = known.block / known.factor.span;
    const auto* block = static_cast<const uint8_t*>(blocks);
    for (uint64_t i = 0; i < count; ++i, block += known.bytes) {
      const float minimum =
          known.offset ? float_entry(known.offset, TENON_TYPE_F16, block, 0) * top_minimum : 0;
      float peak = std::abs(minimum);
      for (int entry = 0; entry < factors; ++entry) {
        const float scaled = float_entry(known.factor, known.factor_type, block, entry) * top;
        peak = std::max({peak, std::abs(scaled), std::abs(scaled + minimum)});
        peak = std::isnan(scaled + minimum) ? INFINITY : peak;
      }
      peaks[i] = peak;
    }
  });
}

TenonStatus tenon_format_encode(TenonContext* context, TenonFormat format, const float* values,
                                uint64_t rows, uint64_t length, const float* importance,
                                void* blocks) {
  return api_call([&] {
    const sdk::Format& known = format_of(format);
    const BlockEncoder encoder(known);
    const size_t block = known.block;
    require(length % block == 0, "a row of ", length, " values is no whole number of ", known.name,
            "'s blocks, which have ", block);
    require(rows * length == 0 || (values != nullptr && blocks != nullptr),
            "values or blocks is NULL");
    const std::span weights(importance, importance != nullptr ? length : 0);
    require(std::ranges::all_of(weights, [](float each) { return each >= 0 && each < INFINITY; }),
            "an importance is negative or not finite");
    const auto encode_row = [&](size_t row) {
      for (size_t column = 0; column < length; column += block) {
        const size_t first = row * length + column;
        encoder.encode({values + first, block},
                       weights.empty() ? weights : weights.subspan(column, block),
                       static_cast<uint8_t*>(blocks) + first / block * known.bytes);
      }
    };
    in_parallel(rows, encode_row, given(context, "context").context->runtime().settings().threads);
  });
}
