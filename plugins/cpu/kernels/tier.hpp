// The inner loops, as tables of functions. The other files of this folder are compiled once for
// each instruction set, or tier; the rest of the plugin is compiled once, and calls through these.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenon/abi/scheme.h"

namespace tenon::cpu {

/// The columns of a product that lie side by side in a panel, and the lanes of the widest vector.
constexpr int64_t kPanel = 16;
/// The part of a product's depth that stays in the first-level cache.
constexpr int64_t kChunk = 256;
/// The most panels that a single row reads in turns. Some cores fetch several streams faster than
/// one.
constexpr int64_t kMostStreams = 8;
/// The activations that share one scale when they are rounded to integers.
constexpr int64_t kByteGroup = 32;
constexpr int64_t kGroupsInChunk = kChunk / kByteGroup;
/// The rows of an AMX tile, which is read and written whole.
constexpr int64_t kMatrixRows = 16;

/// The size of a value of a compute type in a tile.
constexpr int64_t lane_bytes(TenonType compute_type) {
  return compute_type == TENON_TYPE_I64 || compute_type == TENON_TYPE_F64 ? 8 : 4;
}

/// One instruction over `count` elements. BOOL is held as I32. It may read and write on to the next
/// multiple of kPanel.
using Operator = void (*)(void* result, const void* a, const void* b, const void* c, int64_t count);

struct ElementKernels {
  /// Between adjacent elements of a type and of its compute type. They touch exactly `count`.
  void (*widen)(TenonType type, const std::byte* source, int64_t count, void* target);
  void (*narrow)(TenonType type, const void* source, int64_t count, std::byte* target);
  /// Gives the code of each value under step 5 of abi/scheme.h, in a byte of its own.
  void (*encode)(TenonType type, const float* values, int64_t count, float step, float bottom,
                 float top, std::byte* codes);
  /// Null for an instruction that has no vector form. The result of a NARROW is its stored type.
  Operator (*find_operator)(TenonOpcode opcode, TenonType result, TenonType operand);
  /// For `outer(inner(a, b), c)` on F32, in one pass. Null for a pair that has none.
  Operator (*find_pair)(TenonOpcode inner, TenonOpcode outer);
};

/// A step of attention's running softmax, for a panel of queries. Each array is [..][kPanel].
struct SoftmaxStep {
  float* scores;  // [keys]; they become weights
  const float* mask;
  int64_t keys;
  const int32_t* first_key;  // a query sees the keys from its first to before its end
  const int32_t* end_key;
  float* peak;
  float* total;
  float* outputs;  // [output_size], rescaled to the new peak
  int64_t output_size;
};

/// The values of a head that linear attention takes at a time.
constexpr int64_t kStateValues = 64;
/// The values whose state lies side by side in a transposed state.
constexpr int64_t kStateStrip = 2 * kPanel;

/// Some tokens of linear attention, for some values of a head.
struct StateSteps {
  float* state;  // [count][length], or transposed as [count / kStateStrip][length][kStateStrip]
  int64_t count;
  int64_t length;  // a multiple of kPanel
  int64_t tokens;
  const float* queries;  // [tokens][length]
  const float* keys;     // the same, and one more row that is read in vain
  const float* decays;
  const float* betas;  // null without the delta rule's correction
  float* values;       // [tokens][kStateValues]; they become the results
};

/// Windows of some channels, each of which stays apart. Offsets count words.
struct WindowSums {
  const float* words;
  const int32_t* row_offsets;  // of each window
  int64_t rows;
  const int32_t* tap_offsets;  // within a window
  int64_t taps;
  const float* weights;  // [taps][weight_stride]; null for a pool
  int64_t weight_stride;
  int64_t channels;  // it reads and writes on to a multiple of kPanel
  float* sums;
  int64_t sum_row_stride;
};

/// Each touches exactly `count` values.
struct RowKernels {
  float (*sum)(const float* values, int64_t count);
  float (*sum_of_squares)(const float* values, int64_t count, float centre);
  /// The greatest of `sign` times each value, or NaN if there is one.
  float (*greatest)(const float* values, int64_t count, float sign);
  /// The finite value of greatest magnitude: step 1 of abi/scheme.h.
  float (*peak)(const float* values, int64_t count);
  /// (value - centre) * factor * weight + bias, where the last two may be null.
  void (*normalize)(float* values, int64_t count, float centre, float factor, const float* weights,
                    const float* biases);
  /// Replaces each value by exp(value - shift), and returns their sum.
  float (*exponentiate)(float* values, int64_t count, float shift);
  void (*rotate)(float* head, const float* cosines, const float* sines, int64_t pairs,
                 bool interleaved);
  void (*softmax_step)(const SoftmaxStep& step);
  /// Adds the product of each two factors to its sum.
  void (*add_products)(float* sums, const float* left, const float* right, int64_t count);
  void (*advance_state)(const StateSteps& steps);
  /// It sums nothing across lanes, and takes whole strips.
  void (*advance_transposed_state)(const StateSteps& steps);
};

/// The *points* of a square of 2 by 2 windows with 3 by 3 taps: see ops/squares.hpp.
constexpr int64_t kSquarePoints = 16;

/// Each works on whole panels of words. Strides count words.
struct SquareKernels {
  /// From 4 by 4 pixels.
  void (*transform_pixels)(const float* corner, int64_t line_stride, int64_t pixel_stride,
                           int64_t words, float* points, int64_t point_stride);
  /// From 9 taps.
  void (*transform_taps)(const float* taps, int64_t tap_stride, int64_t words, float* points,
                         int64_t point_stride);
  /// To the sums of the four windows. It returns whether all are finite.
  bool (*transform_sums)(const float* points, int64_t point_stride, int64_t words,
                         float* const* windows);
};

struct WindowKernels {
  SquareKernels float_squares;
  SquareKernels pair_squares;  // for words of two I16, and sums of I32
  void (*multiply_floats)(const WindowSums& windows);
  void (*multiply_integers)(const WindowSums& windows);  // whose words are I32
  void (*add)(const WindowSums& windows);
  void (*keep_greatest)(const WindowSums& windows);
};

/// The weights that the next call needs: a run for each of its panels. A product spreads their
/// prefetches over all its work, so that memory and arithmetic overlap. They may lie anywhere.
struct Upcoming {
  const std::byte* first = nullptr;
  int64_t panel_stride = 0;  // in bytes
  int64_t bytes = 0;         // of each run
};

/// Memory that is needed once the sums are complete, with a row for each of theirs.
struct Destination {
  const std::byte* first = nullptr;  // null for none
  int64_t row_stride = 0;            // in bytes
  int64_t element_bytes = 0;
};

/// Many rows times `tile_panels` panels of [depth][kPanel] words. Strides count words.
struct TileProduct {
  const float* left;
  int64_t row_stride;
  int64_t depth_stride;
  const float* panels;
  int64_t panel_stride;
  float* sums;
  int64_t sum_row_stride;
  int64_t sum_panel_stride;
  int64_t rows;
  int64_t depth;
  bool accumulate;
  Upcoming upcoming{};
  Destination destination{};
  /// If set, word k of row r is at `left + row_offsets[r] + word_offsets[k]`, as in a convolution.
  const int32_t* row_offsets = nullptr;
  const int32_t* word_offsets = nullptr;
};

/// A few rows times floats that are widened as they stream in from memory.
struct StreamProduct {
  const float* left;  // each row is padded with zeros to a multiple of kPanel
  int64_t row_stride;
  int64_t rows;
  TenonType type;
  const std::byte* right;
  int64_t right_stride;  // in bytes
  int64_t lookahead;     // how many bytes beyond each load to prefetch
  int64_t columns;
  int64_t depth;
  float* sums;
  int64_t sum_row_stride;
};

struct FloatKernels {
  int64_t tile_panels;
  void (*multiply_tile)(const TileProduct& product);
  /// The same for words that hold two I16 neighbours in depth, into I32 sums.
  void (*multiply_pairs)(const TileProduct& product);
  /// Gives such words from a multiple of 2 * kPanel I8.
  void (*widen_pairs)(const std::byte* source, int64_t count, float* words);
  /// `right` is [columns][depth]. It sets the sums.
  void (*dot_rows)(const StreamProduct& product);
  /// `right` is [depth][columns], of whole panels. It adds to the sums, after multiplying each
  /// column by its scale unless `scales` is null.
  void (*add_rows)(const StreamProduct& product, const float* scales);
  /// Turns [kPanel][depth] words into a panel.
  void (*interleave)(const float* rows, int64_t row_stride, int64_t depth, float* panel);
  /// Widens [depth][kPanel] floats, whose rows are `stride` bytes apart, into a panel.
  void (*widen_panel)(TenonType type, const std::byte* source, int64_t stride, int64_t lookahead,
                      int64_t depth, const float* scales, float* panel);
};

/// A chunk of one row of activations, rounded to bytes.
struct alignas(16) ByteChunk {
  int8_t codes[kChunk];
  float scales[kGroupsInChunk];
  float sums[kGroupsInChunk];  // of the codes of each group, and of each half of one
  float half_sums[2 * kGroupsInChunk];
  /// A bit for each group whose rounding errors are multiplied too, from a chunk of their own.
  uint32_t refined;
  const ByteChunk* errors;
};

/// A chunk of one row of activations, rounded to 16-bit integers.
struct alignas(64) ShortChunk {
  /// A split code is its high byte times this, plus its low byte. Neither byte is ever -128.
  static constexpr int kBase = 255;

  union {
    /// Each four are in the order 0, 2, 1, 3: that of a word's even and odd bytes.
    int16_t codes[kChunk];
    int8_t split[2][kChunk];  // the high bytes, then the low ones
  };
  float scales[kGroupsInChunk];
  float sums[kGroupsInChunk];  // of the rounded values of each group, and of each half of one
  float half_sums[2 * kGroupsInChunk];
  uint32_t corrections[kGroupsInChunk];  // for winograd.hpp, where that is used
  uint32_t half_corrections[2 * kGroupsInChunk];
};

/// A group of one row of activations, each as two BF16: see matrix_products.cpp.
struct alignas(64) Bf16Group {
  uint16_t parts[2][kByteGroup];
};

/// A bit for each group of a chunk.
using GroupMask = uint8_t;

/// A chunk of a panel of quantized weights, with a byte for each code. A weight is its code times
/// the scale of its group, plus the offset.
struct alignas(64) BytePanel {
  int32_t codes[kChunk / 4][kPanel];
  float scales[2 * kGroupsInChunk][kPanel];
  float offsets[2 * kGroupsInChunk][kPanel];
};

/// One panel of a packed matrix: ops/panel_layout.hpp describes the two streams.
struct PackedPanel {
  const std::byte* codes;
  const std::byte* extras;
  // For TENON_FORMAT_SCALED, whose extras are its block scales.
  TenonType scale_type;
  int64_t scale_bytes;
  int64_t block;
  float tensor_scale;
};

/// What a format's codes mean in a BytePanel.
struct CodeLayout {
  int64_t group;     // the codes that share a scale
  int zero;          // a code minus this is a signed byte, and needs no offset
  bool has_minimum;  // or else `zero` is 0, and the offsets count
};

/// Many rows times `tile_panels` unpacked panels.
template <class Left>
struct UnpackedProduct {
  const Left* left;  // one for each row
  const BytePanel* panels;
  float* sums;
  int64_t sum_row_stride;
  int64_t rows;
  int64_t depth;
  bool accumulate;
};
using ByteProduct = UnpackedProduct<ByteChunk>;
using ShortProduct = UnpackedProduct<ShortChunk>;
using Bf16Product = UnpackedProduct<Bf16Group>;

/// A few rows times up to kMostStreams adjacent panels, which are decoded in registers.
template <class Chunk>
struct PackedProduct {
  const Chunk* left;  // [k / kChunk][row]
  int64_t chunk_stride;
  int64_t rows;
  const PackedPanel* panels;
  int64_t panel_count;
  int64_t depth;
  float* sums;
  int64_t sum_row_stride;
};

/// The kernels of one quantization format. Each depth is a whole number of the format's steps.
struct FormatKernels {
  CodeLayout layout;
  /// With `streams`, it prefetches the codes that follow.
  void (*unpack)(const PackedPanel& panel, int64_t first, int64_t depth, bool streams,
                 BytePanel& target);
  void (*multiply)(const ByteProduct& product, const Upcoming& upcoming);
  /// Decodes into a panel of floats, for products that may not round their activations.
  void (*expand)(const BytePanel& source, const CodeLayout& layout, int64_t first, int64_t depth,
                 float* panel);
  /// For one row. It may be null.
  void (*stream_bytes)(const PackedProduct<ByteChunk>& product);
  /// For split codes. It is null on a tier whose `most_split_rows` is 0.
  void (*stream_shorts)(const PackedProduct<ShortChunk>& product);
};

struct ByteKernels {
  /// How many panels a single row reads in turns, until it is tuned.
  int64_t (*usual_streams)();
  /// Rounds the values of `count` groups of a chunk, from number `first` on.
  void (*round)(const float* values, int64_t first, int64_t count, ByteChunk& target);
  /// `value_type` and `block` matter for TENON_FORMAT_SCALED. Null for a format without kernels.
  const FormatKernels* (*find_format)(TenonFormat format, TenonType value_type, int64_t block);
};

/// Products that keep 16 bits of their activations. Where that would not serve a group, rounding
/// gives it zeros and sets its bit in the result, and the caller multiplies it as floats.
struct ShortKernels {
  /// Up to this many rows, decoding the weights for each row costs less than unpacking them once.
  int64_t most_split_rows;
  /// The peak above which a group would round the usual values of this row too coarsely.
  float (*outlier_limit)(const float* values, int64_t chunks);
  GroupMask (*round)(const float* values, float limit, ShortChunk& target);
  GroupMask (*round_and_split)(const float* values, float limit, ShortChunk& target);
  void (*multiply)(const ShortProduct& product, const CodeLayout& layout, const Upcoming& upcoming);
};

/// The same on a matrix unit. The groups of a row are `stride` apart.
struct MatrixKernels {
  GroupMask (*round)(const float* values, Bf16Group* target, int64_t stride);
  /// A thread calls these around its products.
  void (*acquire)();
  void (*release)();
  /// It reads rows and writes sums on to the next multiple of kMatrixRows.
  void (*multiply)(const Bf16Product& product, int64_t stride, const CodeLayout& layout,
                   const Upcoming& upcoming);
};

struct Tier {
  const char* name;
  const ElementKernels& elements;
  const RowKernels& rows;
  const WindowKernels& windows;
  const FloatKernels& floats;
  const ByteKernels& bytes;
  const ShortKernels& shorts;
  const MatrixKernels* matrices = nullptr;
};

#define TENON_DECLARE_TIER(tier)               \
  namespace tier {                             \
  extern const ElementKernels kElementKernels; \
  extern const RowKernels kRowKernels;         \
  extern const WindowKernels kWindowKernels;   \
  extern const FloatKernels kFloatKernels;     \
  extern const ByteKernels kByteKernels;       \
  extern const ShortKernels kShortKernels;     \
  }
TENON_DECLARE_TIER(baseline)
TENON_DECLARE_TIER(avx2)
TENON_DECLARE_TIER(avx_vnni)
TENON_DECLARE_TIER(avx512)
TENON_DECLARE_TIER(avx512_vnni)
#undef TENON_DECLARE_TIER

namespace amx {
extern const MatrixKernels kMatrixKernels;
}

}  // namespace tenon::cpu
