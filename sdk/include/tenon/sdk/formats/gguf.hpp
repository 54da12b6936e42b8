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
    Format{.id = TENON_FORMAT_IQ3_XXS, .name = "iq3_xxs", .gguf_type = 18, .block = 256, .bytes = 98,
           .codes = {4, {adjacent(2, 8)}},
           .levels = {2, 6, 10, 14, 18, 22, 26, 31},
           .codebook = kIq3xxsCodebook,
           .signs = {8, {Slice{8 * 66, 7, {4, 7}, {}, 32}}},
           .scales = odd_scales(32, {.first = 8 * 66 + 28, .width = 4, .outer = 32}),
           .factor = half(0, 256),
           .gain = 0.5},
    Format{.id = TENON_FORMAT_IQ2_S, .name = "iq2_s", .gguf_type = 22, .block = 256, .bytes = 82,
           .codes = {8, {adjacent(2, 8), adjacent(66, 2)}},
           .levels = {8, 25, 43},
           .codebook = kIq2sCodebook,
           .signs = {8, {adjacent(34, 8)}},
           .scales = odd_scales(16, adjacent(74, 4)),
           .factor = half(0, 256),
           .gain = 0.125},
    Format{.id = TENON_FORMAT_IQ2_XS, .name = "iq2_xs", .gguf_type = 17, .block = 256, .bytes = 74,
           .codes = {8, {Slice{.first = 16, .width = 9, .outer = 16}}},
           .levels = {8, 25, 43},
           .codebook = kIq2xsCodebook,
           .signs = {8, {Slice{.first = 16 + 9, .width = 7, .outer = 16}}},
           .scales = odd_scales(16, adjacent(66, 4)),
           .factor = half(0, 256),
           .gain = 0.125},
    Format{.id = TENON_FORMAT_IQ2_XXS, .name = "iq2_xxs", .gguf_type = 16, .block = 256, .bytes = 66,
           .codes = {8, {Slice{16, 8, {4, 8}, {}, 64}}},
           .levels = {8, 25, 43},
           .codebook = kIq2xxsCodebook,
           .signs = {8, {Slice{8 * 6, 7, {4, 7}, {}, 64}}},
           .scales = odd_scales(32, {.first = 8 * 6 + 28, .width = 4, .outer = 64}),
           .factor = half(0, 256),
           .gain = 0.125},
    Format{.id = TENON_FORMAT_IQ1_S, .name = "iq1_s", .gguf_type = 19, .block = 256, .bytes = 50,
           .codes = {8, {adjacent(2, 8), Slice{8 * 34, 3, {4, 3}, {}, 16}}},
           .levels = {-8, 0, 8},
           .codebook = kIq1Codebook,
           .signs = {32, {Slice{.first = 8 * 34 + 15, .width = 1, .outer = 16}}},
           .scales = odd_scales(32, {.first = 8 * 34 + 12, .width = 3, .outer = 16}),
           .factor = half(0, 256),
           .gain = 0.125},
    Format{.id = TENON_FORMAT_IQ1_M, .name = "iq1_m", .gguf_type = 29, .block = 256, .bytes = 56,
           .codes = {8, {adjacent(0, 8), Slice{.first = 8 * 32, .width = 3, .outer = 4}}},
           .levels = {-8, 0, 8},
           .codebook = kIq1Codebook,
           .signs = {8, {Slice{.first = 8 * 32 + 3, .width = 1, .outer = 4}}},
           .scales = odd_scales(16, {8 * 48, 3, {4, 3}, {}, 16}),
           .factor = {256, {Slice{396, 4}, Slice{412, 4}, Slice{428, 4}, Slice{444, 4}}},
           .gain = 0.125},
    Format{.id = TENON_FORMAT_TQ2_0, .name = "tq2_0", .gguf_type = 35, .block = 256, .bytes = 66,
           .codes = {.span = 1, .slices = {planar(0, 2, 32)}, .zero = 1},
           .factor = half(64, 256)},
    Format{.id = TENON_FORMAT_Q2_0, .name = "q2_0", .gguf_type = 42, .block = 64, .bytes = 18,
           .codes = {.span = 1, .slices = {adjacent(2, 2)}, .zero = 1},
           .factor = half(0, 64)},
    Format{.id = TENON_FORMAT_Q1_0, .name = "q1_0", .gguf_type = 41, .block = 128, .bytes = 18,
           .codes = {.span = 1, .slices = {adjacent(2, 1)}, .step = 2, .zero = 1},
           .factor = half(0, 128)},
    Format{.id = TENON_FORMAT_NVFP4, .name = "nvfp4", .gguf_type = 40, .block = 64, .bytes = 36,
           .codes = {1, {planar(4, 4, 8)}},
           .levels = kTwiceE2M1,
           .factor = {16, {adjacent(0, 8)}},
           .factor_type = TENON_TYPE_F8_E4M3,
           .gain = 0.5},
};
// clang-format on

/// Null for an unknown format.
constexpr const Format* find_gguf(TenonFormat id) {
  const auto* found = std::ranges::find(kGgufFormats, id, &Format::id);
  return found == kGgufFormats.end() ? nullptr : found;
}

}  // namespace tenon::sdk
