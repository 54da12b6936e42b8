// The floats of fewer than 32 bits that models' files hold, on the host.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tenon::models {

constexpr float kLargestHalf = 65504;

/// An infinity or a NaN gives a number above the largest f16.
inline float widened_f16(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  const float value = magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F
                                         : std::bit_cast<float>((magnitude << 13U) + (112U << 23U));
  return bits == magnitude ? value : -value;
}

/// It rounds towards zero, and saturates.
inline uint16_t truncated_f16(float value) {
  const float magnitude = std::fmin(std::abs(value), kLargestHalf);
  const uint32_t bits = magnitude < 0x1p-14F
                            ? static_cast<uint32_t>(magnitude * 0x1p24F)
                            : (std::bit_cast<uint32_t>(magnitude) - (112U << 23U)) >> 13U;
  return std::signbit(value) ? bits | 0x8000U : bits;
}

inline float widened_bf16(uint32_t bits) { return std::bit_cast<float>(bits << 16U); }

inline float widened_e4m3(uint32_t bits) {
  // Moved into an f16, it has an exponent whose bias is 8 too large.
  return (bits & 0x7fU) == 0x7fU ? std::numeric_limits<float>::quiet_NaN()
                                 : 256 * widened_f16((bits & 0x80U) << 8U | (bits & 0x7fU) << 7U);
}

inline float widened_e8m0(uint32_t bits) {
  if (bits == 0xffU) {
    return std::numeric_limits<float>::quiet_NaN();
  }
  return bits == 0 ? 0x1p-127F : std::bit_cast<float>(bits << 23U);
}

}  // namespace tenon::models
