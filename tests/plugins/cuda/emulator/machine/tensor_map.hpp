// What the emulator keeps in a CUtensorMap, and the swizzle that TMA and `wgmma` share.
#pragma once

#include <array>
#include <cstdint>

namespace tenon::emulator {

struct TensorMap {
  static constexpr uint32_t kMark = 0x70614d54;
  static constexpr uint32_t kMostAxes = 5;

  uint32_t mark = kMark;  // tells a map from other bytes
  uint32_t rank = 0;
  uint32_t element_bytes = 0;
  uint32_t swizzle_bytes = 0;  // 16 for none
  uint64_t address = 0;
  std::array<uint64_t, kMostAxes> sizes{};
  std::array<uint64_t, kMostAxes> strides{};  // in bytes
  std::array<uint16_t, kMostAxes> box{};
};

/// The unit that a swizzle moves.
constexpr uint32_t kChunkBytes = 16;

/// Permutes the chunks of each row of `row_bytes`, by the address bits from 128 up.
constexpr uint32_t swizzle(uint32_t address, uint32_t row_bytes) {
  return address ^ (address >> 3 & (row_bytes - kChunkBytes));
}

}  // namespace tenon::emulator
