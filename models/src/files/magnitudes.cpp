#include "files/magnitudes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "files/gguf.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kPlainBlock = 32;

/// A value of a block is its f16 scale times at most `scales`, plus its f16 minimum times at most
/// `minimums`. The minimum follows the scale.
struct BlockRange {
  TenonFormat format;
  size_t scale_offset;
  float scales;
  float minimums = 0;
};

constexpr std::array<BlockRange, 12> kRanges{{
    {TENON_FORMAT_Q4_0, 0, 8},
    {TENON_FORMAT_Q4_1, 0, 15, 1},
    {TENON_FORMAT_Q5_0, 0, 16},
    {TENON_FORMAT_Q5_1, 0, 31, 1},
    {TENON_FORMAT_Q8_0, 0, 128},
    {TENON_FORMAT_Q2_K, 80, 15 * 3, -15},
    {TENON_FORMAT_Q3_K, 108, 32 * 4},
    {TENON_FORMAT_Q4_K, 0, 63 * 15, -63},
    {TENON_FORMAT_Q5_K, 0, 63 * 31, -63},
    {TENON_FORMAT_Q6_K, 208, 128 * 32},
    {TENON_FORMAT_IQ4_NL, 0, 127},
    {TENON_FORMAT_IQ4_XS, 0, 32 * 127},
}};

template <class Bits>
Bits bits_at(const char* bytes) {
  Bits bits = 0;
  std::memcpy(&bits, bytes, sizeof bits);
  return bits;
}

/// An infinity or a NaN gives a number above the largest f16.
float widened_f16(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  const float value = magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F
                                         : std::bit_cast<float>((magnitude << 13U) + (112U << 23U));
  return bits == magnitude ? value : -value;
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
  const uint32_t bits = largest_bits<uint16_t>(&weight.bytes[2 * first], count);
  return weight.type == TENON_TYPE_F16 ? widened_f16(bits) : std::bit_cast<float>(bits << 16U);
}

float quantized_peak(const BlockRange& range, const char* block) {
  const char* scale = block + range.scale_offset;
  const float scaled = widened_f16(bits_at<uint16_t>(scale)) * range.scales;
  if (range.minimums == 0) {
    return std::abs(scaled);
  }
  const float minimum = widened_f16(bits_at<uint16_t>(scale + 2)) * range.minimums;
  return std::max({std::abs(scaled), std::abs(minimum), std::abs(scaled + minimum)});
}

/// Its first byte is a power of two, and its largest code stands for 6.
float mxfp4_peak(const char* block) { return std::ldexp(6.0F, bits_at<uint8_t>(block) - 127); }

}  // namespace

int64_t block_length(const Weight& weight) {
  return weight.format != 0 ? tensor_type_of(weight).block : kPlainBlock;
}

void block_peaks(const Weight& weight, int64_t row, std::vector<float>& peaks) {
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
  const auto* range = std::ranges::find(kRanges, weight.format, &BlockRange::format);
  for (int64_t i = 0; i < count; ++i) {
    const char* bytes = &weight.bytes[(row * count + i) * block_bytes];
    peaks[i] = range != kRanges.end() ? quantized_peak(*range, bytes) : mxfp4_peak(bytes);
  }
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
