// GGUF's quantization formats. format.hpp says how to read a description.
#pragma once

#include "tenon/sdk/formats/codebooks.hpp"
#include "tenon/sdk/formats/format.hpp"

namespace tenon::sdk {

constexpr Levels kNonLinear{-127, -104, -83, -65, -49, -35, -22, -10,
                            1,    13,   25,  38,  53,  69,  89,  113};

/// Q4_K and Q5_K have eight scales and eight minima of 6 bits. The last four of each keep their low
/// bits in bytes 12 to 15, and their top bits above those of the first four.
constexpr Field kSixBitScales{32, {Slice{32, 4, {4, 8}, {}, 64}, Slice{36, 2, {4, 8}, {}, 2}}};
constexpr Field kSixBitMinima{
    .span = 32, .slices = {Slice{64, 4, {4, 8}, {}, 36}, Slice{68, 2, {4, 8}, {}, 2}}, .step = -1};

/// Scales of 1, 3, 5 and so on.
constexpr Field odd_scales(int span, Slice slice) {
  return {.span = span, .slices = {slice}, .step = 2, .zero = -1};
}

// Each starts with its name in the ABI, its name and number in GGUF, and a block's values and
// bytes.
// clang-format off
inline constexpr std::array kGgufFormats{
    Format{.id = TENON_FORMAT_Q4_0, .name = "q4_0", .gguf_type = 2, .block = 32, .bytes = 18,
           .codes = {.span = 1, .slices = {planar(2, 4, 16)}, .zero = 8},
           .factor = half(0, 32)},
    Format{.id = TENON_FORMAT_Q4_1, .name = "q4_1", .gguf_type = 3, .block = 32, .bytes = 20,
           .codes = {1, {planar(4, 4, 16)}},
           .factor = half(0, 32),
           .offset = half(2, 32)},
    Format{.id = TENON_FORMAT_Q5_0, .name = "q5_0", .gguf_type = 6, .block = 32, .bytes = 22,
           .codes = {.span = 1, .slices = {planar(6, 4, 16), adjacent(2, 1)}, .zero = 16},
           .factor = half(0, 32)},
    Format{.id = TENON_FORMAT_Q5_1, .name = "q5_1", .gguf_type = 7, .block = 32, .bytes = 24,
           .codes = {1, {planar(8, 4, 16), adjacent(4, 1)}},
           .factor = half(0, 32),
           .offset = half(2, 32)},
    Format{.id = TENON_FORMAT_Q8_0, .name = "q8_0", .gguf_type = 8, .block = 32, .bytes = 34,
           .codes = signed_field(1, adjacent(2, 8)),
           .factor = half(0, 32)},
    Format{.id = TENON_FORMAT_Q2_K, .name = "q2_k", .gguf_type = 10, .block = 256, .bytes = 84,
           .codes = {1, {planar(16, 2, 32)}},
           .scales = {16, {Slice{.first = 0, .width = 4, .outer = 8}}},
           .minima = {.span = 16, .slices = {Slice{.first = 4, .width = 4, .outer = 8}}, .step = -1},
           .factor = half(80, 256),
           .offset = half(82, 256)},
    Format{.id = TENON_FORMAT_Q3_K, .name = "q3_k", .gguf_type = 11, .block = 256, .bytes = 110,
           .codes = {.span = 1, .slices = {planar(32, 2, 32), planar(0, 1, 32)}, .zero = 4},
           .scales = {.span = 16, .slices = {planar(96, 4, 8), planar(104, 2, 4)}, .zero = 32},
           .factor = half(108, 256)},
    Format{.id = TENON_FORMAT_Q4_K, .name = "q4_k", .gguf_type = 12, .block = 256, .bytes = 144,
           .codes = {1, {planar(16, 4, 32)}},
           .scales = kSixBitScales,
           .minima = kSixBitMinima,
           .factor = half(0, 256),
           .offset = half(2, 256)},
    Format{.id = TENON_FORMAT_Q5_K, .name = "q5_k", .gguf_type = 13, .block = 256, .bytes = 176,
           .codes = {1, {planar(48, 4, 32), planar(16, 1, 32)}},
           .scales = kSixBitScales,
           .minima = kSixBitMinima,
           .factor = half(0, 256),
           .offset = half(2, 256)},
    Format{.id = TENON_FORMAT_Q6_K, .name = "q6_k", .gguf_type = 14, .block = 256, .bytes = 210,
           .codes = {.span = 1, .slices = {planar(0, 4, 64), planar(128, 2, 32)}, .zero = 32},
           .scales = signed_field(16, adjacent(192, 8)),
           .factor = half(208, 256)},
    Format{.id = TENON_FORMAT_IQ4_NL, .name = "iq4_nl", .gguf_type = 20, .block = 32, .bytes = 18,
           .codes = {1, {planar(2, 4, 16)}},
           .levels = kNonLinear,
           .factor = half(0, 32)},
    Format{.id = TENON_FORMAT_IQ4_XS, .name = "iq4_xs", .gguf_type = 23, .block = 256, .bytes = 136,
           .codes = {1, {planar(8, 4, 16)}},
           .levels = kNonLinear,
           .scales = {.span = 32, .slices = {adjacent(4, 4), adjacent(2, 2)}, .zero = 32},
           .factor = half(0, 256)},
    Format{.id = TENON_FORMAT_MXFP4, .name = "mxfp4", .gguf_type = 39, .block = 32, .bytes = 17,
           .codes = {1, {planar(1, 4, 16)}},
           .levels = kTwiceE2M1,
           .factor = {32, {adjacent(0, 8)}},
           .factor_type = TENON_TYPE_E8M0},
    Format{.id = TENON_FORMAT_IQ3_S, .name = "iq3_s", .gguf_type = 21, .block = 256, .bytes = 110,
           .codes = {4, {adjacent(2, 8), adjacent(66, 1)}},
           .levels = {1, 3, 5, 7, 9, 11, 13, 15},
           .codebook = kIq3sCodebook,
           .signs = {8, {adjacent(74, 8)}},
           .scales = odd_scales(32, adjacent(106, 4)),
           .factor = half(0, 256)},
};
// clang-format on

/// Null for an unknown format.
constexpr const Format* find_gguf(TenonFormat id) {
  const auto* found = std::ranges::find(kGgufFormats, id, &Format::id);
  return found == kGgufFormats.end() ? nullptr : found;
}

}  // namespace tenon::sdk
