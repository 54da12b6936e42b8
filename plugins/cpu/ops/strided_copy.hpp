// Copies elements that are not adjacent. Strides count bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tenon::cpu {

template <size_t kBytes>
void copy_strided(const std::byte* source, int64_t source_stride, int64_t count, std::byte* target,
                  int64_t target_stride) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(target + i * target_stride, source + i * source_stride, kBytes);
  }
}

/// For elements of 0, 1, 2, 4 or 8 bytes.
inline void copy_strided(int64_t bytes, const std::byte* source, int64_t source_stride,
                         int64_t count, std::byte* target, int64_t target_stride) {
  switch (bytes) {
    case 1:
      return copy_strided<1>(source, source_stride, count, target, target_stride);
    case 2:
      return copy_strided<2>(source, source_stride, count, target, target_stride);
    case 4:
      return copy_strided<4>(source, source_stride, count, target, target_stride);
    case 8:
      return copy_strided<8>(source, source_stride, count, target, target_stride);
    default:
      return;
  }
}

}  // namespace tenon::cpu
