#include "quantized/scales.hpp"

#include <cstring>

#include "files/small_floats.hpp"

namespace tenon::models {
namespace {

template <class Bits>
Bits read(const char* bytes) {
  Bits bits{};
  std::memcpy(&bits, bytes, sizeof bits);
  return bits;
}

float widened(TenonType type, const char* bytes) {
  switch (type) {
    case TENON_TYPE_F16:
      return widened_f16(read<uint16_t>(bytes));
    case TENON_TYPE_BF16:
      return widened_bf16(read<uint16_t>(bytes));
    case TENON_TYPE_F8_E4M3:
      return widened_e4m3(read<uint8_t>(bytes));
    case TENON_TYPE_E8M0:
      return widened_e8m0(read<uint8_t>(bytes));
    default:
      return read<float>(bytes);
  }
}

}  // namespace

int64_t Scales::element_bytes() const {
  if (tensor.type == TENON_TYPE_F32) {
    return 4;
  }
  return tensor.type == TENON_TYPE_F16 || tensor.type == TENON_TYPE_BF16 ? 2 : 1;
}

const char* Scales::stored(int64_t row, int64_t column) const {
  const int64_t pitch = tensor.shape.back();
  const int64_t index = transposed ? column * pitch + row : row * pitch + column;
  return &tensor.bytes[index * element_bytes()];
}

float Scales::at(int64_t row, int64_t column) const {
  return widened(tensor.type, stored(row, column));
}

bool Scales::are_finite() const {
  const float largest =
      tensor.type == TENON_TYPE_F16 ? kLargestHalf : std::numeric_limits<float>::max();
  const int64_t step = element_bytes();
  for (int64_t offset = 0; offset < std::ssize(tensor.bytes); offset += step) {
    if (!(std::abs(widened(tensor.type, &tensor.bytes[offset])) <= largest)) {
      return false;
    }
  }
  return true;
}

}  // namespace tenon::models
