#include "files/magnitudes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "files/gguf.hpp"
#include "files/small_floats.hpp"
#include "quantized/matrix.hpp"
#include "tenon/runtime.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kPlainBlock = 32;

template <class Bits>
Bits bits_at(const char* bytes) {
  Bits bits = 0;
  std::memcpy(&bits, bytes, sizeof bits);
  return bits;
}

/// Without their signs, floats are ordered as their bits are. Signed integers compare fastest.
template <class Bits>
uint32_t largest_bits(const char* bytes, int64_t count) {
  using Signed = std::make_signed_t<Bits>;
  constexpr Bits kMagnitude = std::numeric_limits<Signed>::max();
  Signed largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Bits magnitude = bits_at<Bits>(bytes + i * sizeof(Bits)) & kMagnitude;
    largest = std::max(largest, static_cast<Signed>(magnitude));
  }
  return largest;
}

float plain_peak(const Weight& weight, int64_t first, int64_t count) {
  if (weight.type == TENON_TYPE_F32) {
    return std::bit_cast<float>(largest_bits<uint32_t>(&weight.bytes[4 * first], count));
  }
  if (weight.type == TENON_TYPE_F8_E4M3) {
    return widened_e4m3(largest_bits<uint8_t>(&weight.bytes[first], count));
  }
  const uint32_t bits = largest_bits<uint16_t>(&weight.bytes[2 * first], count);
  return weight.type == TENON_TYPE_F16 ? widened_f16(bits) : widened_bf16(bits);
}

}  // namespace

int64_t block_length(const Weight& weight) {
  if (weight.quantized) {
    return weight.quantized->peak_span();
  }
  return weight.format != 0 ? tensor_type_of(weight).block : kPlainBlock;
}

void block_peaks(const Weight& weight, int64_t row, std::vector<float>& peaks) {
  if (weight.quantized) {
    weight.quantized->peaks(row, peaks);
    return;
  }
  const int64_t length = weight.shape.back();
  const int64_t block = block_length(weight);
  const int64_t count = (length + block - 1) / block;
  peaks.resize(count);
  if (weight.format == 0) {
    for (int64_t i = 0; i < count; ++i) {
      peaks[i] = plain_peak(weight, row * length + i * block, std::min(block, length - i * block));
    }
    return;
  }
  const int64_t block_bytes = tensor_type_of(weight).block_bytes;
  check(tenon_format_peaks(weight.format, &weight.bytes[row * count * block_bytes], count,
                           peaks.data()));
}

std::vector<float> floats_of(const Weight& plain) {
  const size_t size = plain.type == TENON_TYPE_F32 ? 4 : 2;
  std::vector<float> all(plain.bytes.size() / size);
  for (size_t i = 0; i < all.size(); ++i) {
    const char* stored = &plain.bytes[i * size];
    all[i] = plain.type == TENON_TYPE_F32   ? bits_at<float>(stored)
             : plain.type == TENON_TYPE_F16 ? widened_f16(bits_at<uint16_t>(stored))
                                            : widened_bf16(bits_at<uint16_t>(stored));
  }
  return all;
}

std::vector<float> magnitudes(const Weight& vector) {
  std::vector<float> peaks;
  block_peaks(vector, 0, peaks);
  std::vector<float> all(vector.shape.back());
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    all[i] = vector.format != 0 ? peaks[i / block_length(vector)] : plain_peak(vector, i, 1);
  }
  return all;
}

}  // namespace tenon::models
