#include "reference/blocks.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace tenon::reference {
namespace {

constexpr std::array<int, 16> kNonLinearLevels{-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};

double f32(double value) { return static_cast<float>(value); }
double half(const uint8_t* place) { return load(TENON_TYPE_F16, place).value; }
int field(int byte, int low_bit, int width) { return (byte >> low_bit) % (1 << width); }

/// Sixteen bytes hold values 0 to 15 in their low halves, and 16 to 31 in their high halves.
int nibble(const uint8_t* bytes, int j) { return field(bytes[j % 16], j / 16 * 4, 4); }
int fifth_bit(const uint8_t* bytes, int j) { return 16 * field(bytes[j / 8], j % 8, 1); }
/// Each 32 bytes hold 128 values, a run of 32 in each pair of bits.
int crumb(const uint8_t* bytes, int j) {
  return field(bytes[j / 128 * 32 + j % 32], j % 128 / 32 * 2, 2);
}

double q3_k(const uint8_t* block, int j) {
  const int group = j / 16;
  const int scale = field(block[96 + group % 8], group / 8 * 4, 4) +
                    16 * field(block[104 + group % 4], group / 4 * 2, 2) - 32;
  const int code = crumb(block + 32, j) - (field(block[j % 32], j / 32, 1) != 0 ? 0 : 4);
  return half(block + 108) * scale * code;
}

double q4_k_or_q5_k(const uint8_t* block, int j, bool five) {
  const uint8_t* packed = block + 4;
  const int group = j / 32;
  const int scale =
      group < 4 ? packed[group] % 64 : packed[group + 4] % 16 + packed[group - 4] / 64 * 16;
  const int minimum =
      group < 4 ? packed[group + 4] % 64 : packed[group + 4] / 16 + packed[group] / 64 * 16;
  const uint8_t* low = block + (five ? 48 : 16);
  const int code = field(low[j / 64 * 32 + j % 32], group % 2 * 4, 4) +
                   (five ? 16 * field(block[16 + j % 32], group, 1) : 0);
  return half(block) * scale * code - half(block + 2) * minimum;
}

double q6_k(const uint8_t* block, int j) {
  const int code =
      field(block[j / 128 * 64 + j % 64], j % 128 / 64 * 4, 4) + 16 * crumb(block + 128, j) - 32;
  return half(block + 208) * static_cast<int8_t>(block[192 + j / 16]) * code;
}

double iq4_xs(const uint8_t* block, int j) {
  const int group = j / 32;
  const int scale = field(block[4 + group / 2], group % 2 * 4, 4) +
                    16 * field(block[2] + 256 * block[3], 2 * group, 2) - 32;
  return half(block) * scale * kNonLinearLevels[nibble(block + 8 + ptrdiff_t{16} * group, j % 32)];
}

uint32_t little_endian(const uint8_t* bytes, int count) {
  return count == 0 ? 0 : bytes[0] + 256 * little_endian(bytes + 1, count - 1);
}

/// A block of a format with a codebook. The suite takes the codebook itself from the request.
struct CodedValue {
  const TenonExpression& decoder;
  const uint8_t* block;
  int j;

  int level(uint32_t entry, int width) const {
    return reinterpret_cast<const int8_t*>(decoder.table)[entry * width + j % width];
  }
  int sign(uint32_t eight) const { return (eight >> j % 8) % 2 == 1 ? -1 : 1; }
  /// The eighth bit makes the number of minus signs even.
  int sign_of_seven(uint32_t seven) const { return sign(seven + 128 * (std::popcount(seven) % 2)); }
  int odd_nibble(int start, int span) const {
    return 1 + 2 * field(block[start + j / span / 2], j / span % 2 * 4, 4);
  }
  /// A word has seven signs for each 8 of its 32 values, and then their scale.
  double under_word(int start) const {
    const uint32_t word = little_endian(block + start, 4);
    return half(block) * (1 + 2 * (word >> 28)) * sign_of_seven((word >> j % 32 / 8 * 7) % 128);
  }

  double iq3_s() const {
    const uint32_t entry = block[2 + j / 4] + 256 * field(block[66 + j / 32], j / 4 % 8, 1);
    return half(block) * odd_nibble(106, 32) * level(entry, 4) * sign(block[74 + j / 8]);
  }
  double iq3_xxs() const { return under_word(66 + j / 32 * 4) * level(block[2 + j / 4], 4) / 2; }
  double iq2_s() const {
    const uint32_t entry = block[2 + j / 8] + 256 * field(block[66 + j / 32], j / 8 % 4 * 2, 2);
    return half(block) * odd_nibble(74, 16) * level(entry, 8) * sign(block[34 + j / 8]) / 8;
  }
  double iq2_xs() const {
    const uint32_t both = little_endian(&block[2 + j / 8 * 2], 2);
    return half(block) * odd_nibble(66, 16) * level(both % 512, 8) * sign_of_seven(both / 512) / 8;
  }
  double iq2_xxs() const {
    return under_word(6 + j / 32 * 8) * level(block[2 + j / 32 * 8 + j / 8 % 4], 8) / 8;
  }
  double iq1_s() const {
    const auto word = static_cast<int>(little_endian(&block[34 + j / 32 * 2], 2));
    const uint32_t entry = block[2 + j / 8] + 256 * field(word, j / 8 % 4 * 3, 3);
    return half(block) * (1 + 2 * field(word, 12, 3)) *
           (level(entry, 8) + (word < 32768 ? 1 : -1)) / 8;
  }
  double iq1_m() const {
    const std::array<uint8_t, 2> factor{static_cast<uint8_t>(block[49] / 16 + block[51] / 16 * 16),
                                        static_cast<uint8_t>(block[53] / 16 + block[55] / 16 * 16)};
    const int high = field(block[32 + j / 16], j / 8 % 2 * 4, 4);
    const int scale =
        field(static_cast<int>(little_endian(&block[48 + j / 64 * 2], 2)), j / 16 % 4 * 3, 3);
    return half(factor.data()) * (1 + 2 * scale) *
           (level(block[j / 8] + 256 * (high % 8), 8) + (high < 8 ? 1 : -1)) / 8;
  }
};

double nvfp4(const uint8_t* block, int j) {
  const int factor = block[j / 16];
  return (factor == 127   ? 0
          : factor == 255 ? 480
                          : decode_real(TENON_TYPE_F8_E4M3, factor % 128)) *
         decode_real(TENON_TYPE_F4_E2M1, field(block[4 + j / 16 * 8 + j % 8], j / 8 % 2 * 4, 4));
}

double gguf_value(const TenonScheme& scheme, const uint8_t* block, int j) {
  const TenonFormat format = scheme.format;
  const CodedValue coded{*scheme.decoder, block, j};
  switch (format) {
    case TENON_FORMAT_Q4_0:
      return half(block) * (nibble(block + 2, j) - 8);
    case TENON_FORMAT_Q4_1:
      return half(block) * nibble(block + 4, j) + half(block + 2);
    case TENON_FORMAT_Q5_0:
      return half(block) * (nibble(block + 6, j) + fifth_bit(block + 2, j) - 16);
    case TENON_FORMAT_Q5_1:
      return half(block) * (nibble(block + 8, j) + fifth_bit(block + 4, j)) + half(block + 2);
    case TENON_FORMAT_Q8_0:
      return half(block) * static_cast<int8_t>(block[2 + j]);
    case TENON_FORMAT_Q2_K:
      return half(block + 80) * field(block[j / 16], 0, 4) * crumb(block + 16, j) -
             half(block + 82) * field(block[j / 16], 4, 4);
    case TENON_FORMAT_Q3_K:
      return q3_k(block, j);
    case TENON_FORMAT_Q4_K:
    case TENON_FORMAT_Q5_K:
      return q4_k_or_q5_k(block, j, format == TENON_FORMAT_Q5_K);
    case TENON_FORMAT_Q6_K:
      return q6_k(block, j);
    case TENON_FORMAT_IQ4_NL:
      return half(block) * kNonLinearLevels[nibble(block + 2, j)];
    case TENON_FORMAT_IQ4_XS:
      return iq4_xs(block, j);
    case TENON_FORMAT_MXFP4:
      return std::ldexp(decode_real(TENON_TYPE_F4_E2M1, nibble(block + 1, j)), block[0] - 127);
    case TENON_FORMAT_IQ3_S:
      return coded.iq3_s();
    case TENON_FORMAT_IQ3_XXS:
      return coded.iq3_xxs();
    case TENON_FORMAT_IQ2_S:
      return coded.iq2_s();
    case TENON_FORMAT_IQ2_XS:
      return coded.iq2_xs();
    case TENON_FORMAT_IQ2_XXS:
      return coded.iq2_xxs();
    case TENON_FORMAT_IQ1_S:
      return coded.iq1_s();
    case TENON_FORMAT_IQ1_M:
      return coded.iq1_m();
    case TENON_FORMAT_TQ2_0:
      return half(block + 64) * (crumb(block, j) - 1);
    case TENON_FORMAT_Q2_0:
      return half(block) * (field(block[2 + j / 4], j % 4 * 2, 2) - 1);
    case TENON_FORMAT_Q1_0:
      return field(block[2 + j / 8], j % 8, 1) == 1 ? half(block) : -half(block);
    case TENON_FORMAT_NVFP4:
      return nvfp4(block, j);
    default:
      // The suite's stand-in for a format of the future: a byte a value, offset by 100.
      return (block[j] - 100) / 64.0;
  }
}

double scale(TenonType type, const uint8_t* scales, int64_t number) {
  return type == TENON_TYPE_NONE ? 1 : load(type, scales + number * bits_of(type) / 8).value;
}

/// A writable scheme, as the rule sees it.
struct Coding {
  TenonType code_type;
  TenonType scale_type;
  bool full_range;

  double top() const {
    return is_real(code_type) ? largest_real(code_type) : (1 << (bits_of(code_type) - 1)) - 1;
  }
  double ideal(double peak, TenonType type) const {
    return f32(full_range && type != TENON_TYPE_E8M0 ? peak / -(top() + 1)
                                                     : std::fabs(peak) / top());
  }
  uint32_t code(double value, double step) const {
    const double quotient = step == 0 || std::isnan(value / step) ? 0 : f32(value / step);
    if (is_real(code_type)) {
      return encode_real(code_type, quotient);
    }
    const double code = std::clamp(std::nearbyint(quotient), -top() - (full_range ? 1 : 0), top());
    return static_cast<uint32_t>(static_cast<int>(code)) % (1U << bits_of(code_type));
  }
};

double peak(std::span<const Number> values) {
  double best = 0;
  for (const Number& each : values) {
    if (std::isfinite(each.value) &&
        (std::fabs(each.value) > std::fabs(best) || (each.value > 0 && each.value == -best))) {
      best = each.value;
    }
  }
  return best;
}

double put_scale(TenonType type, double ideal, uint8_t* place) {
  const double limit = type == TENON_TYPE_E8M0 ? 0x1p127 : largest_real(type);
  const double kept = narrow(type, {std::clamp(ideal, -limit, limit)}).value;
  store(type, place, {kept == 0 ? 0.0 : kept});
  return kept;
}

}  // namespace

double decode(const TenonScheme& scheme, const Memory& memory, int64_t offset) {
  const int64_t number = offset / scheme.block;
  const auto j = static_cast<int>(offset % scheme.block);
  const uint8_t* block = memory.data + number * scheme.block_bytes;
  if (scheme.format != TENON_FORMAT_SCALED) {
    return f32(gguf_value(scheme, block, j));
  }
  const int bits = bits_of(scheme.value_type);
  const int raw = field(block[j * bits / 8], j * bits % 8, bits);
  const double code = is_real(scheme.value_type) ? decode_real(scheme.value_type, raw)
                                                 : raw - (raw >> (bits - 1) << bits);
  return f32(f32(code * scale(scheme.scale_type, memory.scales, number)) *
             scale(scheme.tensor_scale_type, memory.tensor_scale, 0));
}

void quantize(const TenonScheme& scheme, std::span<const Number> values, int64_t length,
              const Memory& memory) {
  const bool q4_0 = scheme.format == TENON_FORMAT_Q4_0;
  const bool gguf = scheme.format != TENON_FORMAT_SCALED;
  const Coding coding = gguf ? Coding{q4_0 ? TENON_TYPE_I4 : TENON_TYPE_I8, TENON_TYPE_F16, q4_0}
                             : Coding{scheme.value_type, scheme.scale_type,
                                      !is_real(scheme.value_type) && scheme.symmetric == 0};
  double outer = 1;
  if (scheme.tensor_scale_type != TENON_TYPE_NONE) {
    const double room = scheme.scale_type == TENON_TYPE_F8_E4M3 ? 448 : 1;
    const double ideal = scheme.scale_type == TENON_TYPE_NONE
                             ? coding.ideal(peak(values), scheme.tensor_scale_type)
                             : f32(f32(std::fabs(peak(values)) / coding.top()) / room);
    outer = put_scale(scheme.tensor_scale_type, ideal, memory.tensor_scale);
  }
  const int bits = bits_of(coding.code_type);
  int64_t number = 0;
  for (int64_t start = 0; start < std::ssize(values); ++number) {
    const auto part = values.subspan(start, std::min(scheme.block, length - start % length));
    start += std::ssize(part);
    uint8_t* block = memory.data + number * scheme.block_bytes;
    std::fill_n(block, scheme.block_bytes, 0);
    double step = outer;
    if (coding.scale_type != TENON_TYPE_NONE) {
      const double ideal =
          outer == 0 ? 0 : f32(coding.ideal(peak(part), coding.scale_type) / outer);
      uint8_t* place = gguf ? block : memory.scales + number * bits_of(coding.scale_type) / 8;
      step = f32(put_scale(coding.scale_type, ideal, place) * outer);
    }
    for (int64_t j = 0; j < scheme.block; ++j) {
      const uint32_t code = j < std::ssize(part) ? coding.code(part[j].value, step) : 0;
      if (q4_0) {
        block[2 + j % 16] |= (code + 8) % 16 << (j < 16 ? 0 : 4);
      } else {
        block[(gguf ? 2 : 0) + j * bits / 8] |= code << (j * bits % 8);
      }
    }
  }
}

}  // namespace tenon::reference
