// Element types: their names, sizes and conversions on the host.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "tenon/abi/types.h"

namespace tenon::sdk {

struct TypeInfo {
  std::string_view name;
  int bits;
  TenonType compute_type;  // what a load widens it to
  bool scheme_only;        // or else only a tensor's: no value of a graph or a request has it
  float largest = 0x1.fffffep127F;  // as a code or a scale of a scheme
};

/// Declines an unknown type.
const TypeInfo& type_info(TenonType type);
std::optional<TenonType> type_named(std::string_view name);

inline std::string_view type_name(TenonType type) { return type_info(type).name; }
inline TenonType compute_type(TenonType type) { return type_info(type).compute_type; }
inline int64_t type_bytes(TenonType type) { return (type_info(type).bits + 7) / 8; }

constexpr bool is_float(TenonType type) {
  return type == TENON_TYPE_F32 || type == TENON_TYPE_F16 || type == TENON_TYPE_BF16;
}
constexpr bool is_fp8(TenonType type) {
  return type == TENON_TYPE_F8_E4M3 || type == TENON_TYPE_F8_E5M2;
}
/// Among the compute types.
constexpr bool is_real(TenonType type) { return type == TENON_TYPE_F32 || type == TENON_TYPE_F64; }
/// Whether the values of a graph may have it.
constexpr bool is_element_type(TenonType type) {
  return (type >= TENON_TYPE_F32 && type <= TENON_TYPE_I64) || type == TENON_TYPE_F64;
}
constexpr bool is_index(TenonType type) { return type == TENON_TYPE_I32 || type == TENON_TYPE_I64; }

/// The bits of TenonDeviceInfo::types for a device that handles every element type but F64.
constexpr uint64_t kAllElementTypes = (uint64_t{1} << (TENON_TYPE_I64 + 1)) - 2;

constexpr int64_t divide_up(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return divide_up(value, step) * step; }

/// The value of a float type's bits.
float decode_float(TenonType type, uint32_t bits);
/// Rounds to nearest even. FP8 and FP4 saturate; E8M0 rounds up.
uint32_t encode_float(TenonType type, float value);

/// A value of a compute type, held as a CONSTANT instruction's immediate is.
struct Scalar {
  int64_t bits = 0;

  static Scalar of(float value) { return {std::bit_cast<uint32_t>(value)}; }
  static Scalar of_f64(double value) { return {std::bit_cast<int64_t>(value)}; }
  double f64() const { return std::bit_cast<double>(bits); }
  float real() const { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
};

/// Widens the element at `place`, which may have any alignment.
Scalar load_element(TenonType type, const std::byte* place);
void store_element(TenonType type, std::byte* place, Scalar value);

}  // namespace tenon::sdk
