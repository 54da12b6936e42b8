// Each format's block size, and its decoder in the kernel IR.
#include "tenon/sdk/scheme.hpp"

#include <algorithm>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::sdk {
namespace {

/// Reads the fields of one block, for value number `j`.
struct Block {
  ExpressionBuilder builder;
  Term j = builder.input(0, TENON_TYPE_I32);

  Term byte(Term offset) { return builder.block_load(TENON_TYPE_U8, offset); }
  Term signed_byte(Term offset) { return builder.block_load(TENON_TYPE_I8, offset); }
  Term half(int offset) { return builder.block_load(TENON_TYPE_F16, builder.integer(offset)); }
  /// `width` bits of a byte, from bit `shift` up.
  Term bits(Term offset, Term shift, int width) {
    return (byte(offset) >> shift) & ((1 << width) - 1);
  }
  /// Codes of `width` bits in runs of `run` bytes: a run holds `run` values in its lowest bits,
  /// then the next `run` in the bits above those. `run` and `width` are powers of two.
  Term planar(int start, Term index, unsigned run, unsigned width) {
    const Term plane = index >> std::countr_zero(run);
    const unsigned planes = 8 / width;
    const Term run_number = plane >> std::countr_zero(planes);
    return bits(start + run_number * run + (index & (run - 1)), (plane & (planes - 1)) * width,
                static_cast<int>(width));
  }
  /// One of sixteen signed bytes.
  Term lookup(const std::array<int8_t, 16>& table, Term index) {
    const auto words = std::bit_cast<std::array<int32_t, 4>>(table);
    const auto pair = [&](int first) {
      return select(equal(index & 4, 0), builder.integer(words[first]),
                    builder.integer(words[first + 1]));
    };
    return (select(index < 8, pair(0), pair(2)) << (24 - (index & 3) * 8)) >> 24;
  }
};

constexpr std::array<int8_t, 16> kNonLinear{-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};
constexpr std::array<int8_t, 16> kTwiceE2M1{0, 1,  2,  3,  4,  6,  8,  12,
                                            0, -1, -2, -3, -4, -6, -8, -12};

Term real(Term integer) { return cast(integer, TENON_TYPE_F32); }

Term q4_0(Block& b) { return b.half(0) * real(b.planar(2, b.j, 16, 4) - 8); }
Term q4_1(Block& b) { return b.half(0) * real(b.planar(4, b.j, 16, 4)) + b.half(2); }
Term five_bits(Block& b, int high) {
  return b.planar(high + 4, b.j, 16, 4) | b.planar(high, b.j, 1, 1) << 4;
}
Term q5_0(Block& b) { return b.half(0) * real(five_bits(b, 2) - 16); }
Term q5_1(Block& b) { return b.half(0) * real(five_bits(b, 4)) + b.half(2); }
Term q8_0(Block& b) { return b.half(0) * real(b.signed_byte(2 + b.j)); }

Term q2_k(Block& b) {
  const Term scales = b.byte(b.j >> 4);
  return b.half(80) * real(scales & 15) * real(b.planar(16, b.j, 32, 2)) -
         b.half(82) * real(scales >> 4);
}

Term q3_k(Block& b) {
  const Term group = b.j >> 4;
  const Term scale = (b.planar(96, group, 8, 4) | b.planar(104, group, 4, 2) << 4) - 32;
  const Term code = (b.planar(32, b.j, 32, 2) | b.planar(0, b.j, 32, 1) << 2) - 4;
  return b.half(108) * real(scale) * real(code);
}

// Q4_K and Q5_K keep a 6-bit scale and minimum for each 32 values. The last four of each take their
// low bits from bytes 12 to 15, and their top bits from the top of the first four's bytes.
Term scaled_with_minimum(Block& b, Term code) {
  const Term group = b.j >> 5;
  const Term shared = b.byte(12 + (group & 3));
  const auto six_bits = [&](int start, Term low) {
    const Term own = b.byte(start + (group & 3));
    return real(select(group < 4, own & 63, low | (own >> 6) << 4));
  };
  return b.half(0) * six_bits(4, shared & 15) * real(code) - b.half(2) * six_bits(8, shared >> 4);
}
Term q4_k(Block& b) { return scaled_with_minimum(b, b.planar(16, b.j, 32, 4)); }
Term q5_k(Block& b) {
  return scaled_with_minimum(b, b.planar(48, b.j, 32, 4) | b.planar(16, b.j, 32, 1) << 4);
}

Term q6_k(Block& b) {
  const Term code = (b.planar(0, b.j, 64, 4) | b.planar(128, b.j, 32, 2) << 4) - 32;
  return b.half(208) * real(b.signed_byte(192 + (b.j >> 4))) * real(code);
}

Term iq4_nl(Block& b) { return b.half(0) * real(b.lookup(kNonLinear, b.planar(2, b.j, 16, 4))); }

Term iq4_xs(Block& b) {
  const Term group = b.j >> 5;
  const Term scale = (b.planar(4, group, 1, 4) | b.planar(2, group, 1, 2) << 4) - 32;
  return b.half(0) * real(scale) * real(b.lookup(kNonLinear, b.planar(8, b.j, 16, 4)));
}

// GGUF reads the exponent 255 as a number, where E8M0 has NaN.
Term mxfp4(Block& b) {
  const Term exponent = b.byte(b.builder.integer(0));
  const Term half_scale = select(exponent < 2, 0x00200000 << exponent, (exponent - 1) << 23);
  return bitcast(half_scale, TENON_TYPE_F32) * real(b.lookup(kTwiceE2M1, b.planar(1, b.j, 16, 4)));
}

struct GgufFormat {
  TenonFormat format;
  std::string_view name;
  int64_t block;
  int64_t block_bytes;
  Term (*decode)(Block&);
};

constexpr std::array<GgufFormat, 13> kGgufFormats{{
    {TENON_FORMAT_Q4_0, "q4_0", 32, 18, q4_0},
    {TENON_FORMAT_Q4_1, "q4_1", 32, 20, q4_1},
    {TENON_FORMAT_Q5_0, "q5_0", 32, 22, q5_0},
    {TENON_FORMAT_Q5_1, "q5_1", 32, 24, q5_1},
    {TENON_FORMAT_Q8_0, "q8_0", 32, 34, q8_0},
    {TENON_FORMAT_Q2_K, "q2_k", 256, 84, q2_k},
    {TENON_FORMAT_Q3_K, "q3_k", 256, 110, q3_k},
    {TENON_FORMAT_Q4_K, "q4_k", 256, 144, q4_k},
    {TENON_FORMAT_Q5_K, "q5_k", 256, 176, q5_k},
    {TENON_FORMAT_Q6_K, "q6_k", 256, 210, q6_k},
    {TENON_FORMAT_IQ4_NL, "iq4_nl", 32, 18, iq4_nl},
    {TENON_FORMAT_IQ4_XS, "iq4_xs", 256, 136, iq4_xs},
    {TENON_FORMAT_MXFP4, "mxfp4", 32, 17, mxfp4},
}};

const GgufFormat* find_gguf(TenonFormat format) {
  const auto* found = std::ranges::find(kGgufFormats, format, &GgufFormat::format);
  return found == kGgufFormats.end() ? nullptr : found;
}

Term scaled_code(Block& b, TenonType type) {
  switch (type) {
    case TENON_TYPE_I8:
      return real(b.signed_byte(b.j));
    case TENON_TYPE_I4:
      return real((b.planar(0, b.j, 1, 4) ^ 8) - 8);
    case TENON_TYPE_I2:
      return real((b.planar(0, b.j, 1, 2) ^ 2) - 2);
    case TENON_TYPE_F4_E2M1:
      return real(b.lookup(kTwiceE2M1, b.planar(0, b.j, 1, 4))) * 0.5;
    case TENON_TYPE_F8_E4M3:
    case TENON_TYPE_F8_E5M2:
      return b.builder.block_load(type, b.j);
    default:
      fail(TENON_INVALID_ARGUMENT, "quantized values cannot be ", type_name(type),
           ": use i8, i4, i2, f8_e4m3, f8_e5m2 or f4_e2m1");
  }
}

void require_scale_type(TenonType type) {
  const std::string_view name = type_name(type);
  require(type == TENON_TYPE_NONE || is_float(type) || type == TENON_TYPE_E8M0 ||
              type == TENON_TYPE_F8_E4M3,
          "scales cannot be ", name, ": use f32, f16, bf16, e8m0 or f8_e4m3");
}

}  // namespace

Scheme Scheme::gguf(TenonFormat format) {
  const GgufFormat* known = find_gguf(format);
  require(known != nullptr, "the quantization format ", format, " is no GGUF format");
  Block block;
  Scheme scheme;
  scheme.format = format;
  scheme.block = known->block;
  scheme.block_bytes = known->block_bytes;
  scheme.decoder = block.builder.finish({known->decode(block)});
  return scheme;
}

Scheme Scheme::scaled(TenonType value_type, bool symmetric, int64_t block, TenonType scale_type,
                      TenonType tensor_scale_type) {
  require(block > 0 && block <= INT32_MAX, "a block cannot hold ", block, " values");
  require_scale_type(scale_type);
  require_scale_type(tensor_scale_type);
  require(scale_type != TENON_TYPE_NONE || tensor_scale_type != TENON_TYPE_NONE,
          "a scheme needs block scales, a tensor scale or both");
  Block fields;
  Term value = scaled_code(fields, value_type);
  if (scale_type != TENON_TYPE_NONE) {
    value = value * fields.builder.input(1);
  }
  if (tensor_scale_type != TENON_TYPE_NONE) {
    value = value * fields.builder.input(2);
  }
  return {TENON_FORMAT_SCALED,
          value_type,
          symmetric && compute_type(value_type) == TENON_TYPE_I32,
          scale_type,
          tensor_scale_type,
          block,
          divide_up(block * type_info(value_type).bits, 8),
          fields.builder.finish({value})};
}

Scheme Scheme::from_abi(const TenonScheme* scheme) {
  const TenonScheme source = read_sized(scheme);
  require_scale_type(source.scale_type);
  require_scale_type(source.tensor_scale_type);
  type_info(source.value_type);
  Scheme copy{source.format,
              source.value_type,
              source.symmetric != 0,
              source.scale_type,
              source.tensor_scale_type,
              source.block,
              source.block_bytes,
              Expression::from_abi(source.decoder)};
  verify(copy.decoder);
  require(copy.block > 0 && copy.block_bytes > 0, "the scheme ", copy.name(), " has empty blocks");
  require(copy.decoder.results.size() == 1 && copy.decoder.result_type(0) == TENON_TYPE_F32,
          "the decoder of ", copy.name(), " does not give one f32");
  return copy;
}

std::string Scheme::name() const {
  if (format != TENON_FORMAT_SCALED) {
    const GgufFormat* known = find_gguf(format);
    return known != nullptr ? std::string(known->name) : text("format_", format);
  }
  std::string joined = text(type_name(value_type), symmetric ? "s" : "", "_", block);
  if (scale_type != TENON_TYPE_NONE) {
    joined += text("_", type_name(scale_type));
  }
  if (tensor_scale_type != TENON_TYPE_NONE) {
    joined += text("_tensor_", type_name(tensor_scale_type));
  }
  return joined;
}

bool Scheme::writable() const {
  return format == TENON_FORMAT_SCALED || format == TENON_FORMAT_Q8_0 ||
         format == TENON_FORMAT_Q4_0;
}

}  // namespace tenon::sdk
