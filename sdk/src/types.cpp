#include "tenon/sdk/types.hpp"

#include <array>
#include <cstring>

#include "tenon/sdk/error.hpp"

namespace tenon::sdk {
namespace {

constexpr std::array<TypeInfo, 20> kTypes{{
    {"none", 0, TENON_TYPE_NONE, true},         {"f32", 32, TENON_TYPE_F32, false},
    {"f16", 16, TENON_TYPE_F32, false, 65504},  {"bf16", 16, TENON_TYPE_F32, false, 0x1.fep127F},
    {"f8_e4m3", 8, TENON_TYPE_F32, false, 448}, {"f8_e5m2", 8, TENON_TYPE_F32, false, 57344},
    {"bool", 8, TENON_TYPE_BOOL, false},        {"i8", 8, TENON_TYPE_I32, false, 127},
    {"u8", 8, TENON_TYPE_I32, false},           {"i16", 16, TENON_TYPE_I32, false},
    {"i32", 32, TENON_TYPE_I32, false},         {"i64", 64, TENON_TYPE_I64, false},
    {"i4", 4, TENON_TYPE_I32, true, 7},         {"i2", 2, TENON_TYPE_I32, true, 1},
    {"f4_e2m1", 4, TENON_TYPE_F32, true, 6},    {"e8m0", 8, TENON_TYPE_F32, true},
    {"f64", 64, TENON_TYPE_F64, false},         {"u16", 16, TENON_TYPE_I32, true},
    {"u32", 32, TENON_TYPE_I64, true},          {"u64", 64, TENON_TYPE_I64, true},
}};

// The host converts with the source that devices compile, so the two cannot differ.
#define TN_INLINE inline
float tn_from_bits(unsigned bits) { return std::bit_cast<float>(bits); }
unsigned tn_to_bits(float value) { return std::bit_cast<unsigned>(value); }

float tn_widen_f16(unsigned bits) {
  const unsigned sign = (bits & 0x8000U) << 16U;
  const unsigned magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00U) {
    return tn_from_bits(sign | 0x7f800000U | (magnitude << 13U));
  }
  if (magnitude < 0x400U) {
    return tn_from_bits(sign | tn_to_bits(static_cast<float>(magnitude) * 0x1p-24F));
  }
  return tn_from_bits(sign | ((magnitude << 13U) + (112U << 23U)));
}

bool tn_is_nan(float value) { return (tn_to_bits(value) & 0x7fffffffU) > 0x7f800000U; }

#include "../kernels/floats.inl"

unsigned narrow_f16(float value) {
  const unsigned bits = tn_to_bits(value);
  const unsigned code = tn_small_float(bits & 0x7fffffffU, 10, 113, 0x7c00);
  return value != value ? 0x7e00U : code | ((bits >> 16U) & 0x8000U);
}

template <class Stored>
Stored read(const std::byte* place) {
  Stored value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

}  // namespace

const TypeInfo& type_info(TenonType type) {
  if (type >= kTypes.size()) {
    decline("the element type ", type, " is unknown");
  }
  return kTypes[type];
}

std::optional<TenonType> type_named(std::string_view name) {
  for (TenonType type = TENON_TYPE_F32; type < kTypes.size(); ++type) {
    if (kTypes[type].name == name) {
      return type;
    }
  }
  return std::nullopt;
}

float decode_float(TenonType type, uint32_t bits) {
  switch (type) {
    case TENON_TYPE_F16:
      return tn_widen_f16(bits);
    case TENON_TYPE_BF16:
      return tn_widen_bf16(bits);
    case TENON_TYPE_F8_E4M3:
      return tn_widen_f8_e4m3(bits);
    case TENON_TYPE_F8_E5M2:
      return tn_widen_f8_e5m2(bits);
    case TENON_TYPE_F4_E2M1:
      return tn_widen_f16((bits & 8U) << 12U | (bits & 7U) << 9U) * 0x1p14F;
    case TENON_TYPE_E8M0:
      return tn_widen_e8m0(bits);
    default:
      return tn_from_bits(bits);
  }
}

uint32_t encode_float(TenonType type, float value) {
  switch (type) {
    case TENON_TYPE_F16:
      return narrow_f16(value);
    case TENON_TYPE_BF16:
      return tn_narrow_bf16(value);
    case TENON_TYPE_F8_E4M3:
      return tn_narrow_f8_e4m3(value);
    case TENON_TYPE_F8_E5M2:
      return tn_narrow_f8_e5m2(value);
    case TENON_TYPE_F4_E2M1:
      return tn_narrow_f4_e2m1(value);
    case TENON_TYPE_E8M0:
      return tn_narrow_e8m0(value);
    default:
      return tn_to_bits(value);
  }
}

Scalar load_element(TenonType type, const std::byte* place) {
  switch (type) {
    case TENON_TYPE_F32:
      return {read<uint32_t>(place)};
    case TENON_TYPE_F16:
    case TENON_TYPE_BF16:
      return Scalar::of(decode_float(type, read<uint16_t>(place)));
    case TENON_TYPE_BOOL:
      return {read<uint8_t>(place) != 0 ? 1 : 0};
    case TENON_TYPE_I8:
      return {read<int8_t>(place)};
    case TENON_TYPE_U8:
      return {read<uint8_t>(place)};
    case TENON_TYPE_I16:
      return {read<int16_t>(place)};
    case TENON_TYPE_I32:
      return {read<int32_t>(place)};
    case TENON_TYPE_I64:
    case TENON_TYPE_F64:
      return {read<int64_t>(place)};
    default:
      return Scalar::of(decode_float(type, read<uint8_t>(place)));
  }
}

void store_element(TenonType type, std::byte* place, Scalar value) {
  const TypeInfo& info = type_info(type);
  const int64_t bits =
      info.compute_type == TENON_TYPE_F32 ? encode_float(type, value.real()) : value.bits;
  std::memcpy(place, &bits, info.bits / 8);
}

}  // namespace tenon::sdk
