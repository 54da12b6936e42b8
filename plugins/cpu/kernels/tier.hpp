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
/// The activations that share one scale when they are rounded to bytes.
constexpr int64_t kByteGroup = 32;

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
  /// Null for an instruction that has no vector form.
  Operator (*find_operator)(TenonOpcode opcode, TenonType result, TenonType operand);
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
  float scales[kChunk / kByteGroup];
  float sums[kChunk / kByteGroup];  // of the codes of each group, and of each half of one
  float half_sums[2 * kChunk / kByteGroup];
  /// A bit for each group whose rounding errors are multiplied too, from a chunk of their own.
  uint32_t refined;
  const ByteChunk* errors;
};

/// A chunk of a panel of quantized weights, with a byte for each code. A weight is its code times
/// the scale of its group, plus the offset.
struct alignas(64) BytePanel {
  int32_t codes[kChunk / 4][kPanel];
  float scales[2 * kChunk / kByteGroup][kPanel];
  float offsets[2 * kChunk / kByteGroup][kPanel];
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

/// Many rows times `tile_panels` unpacked panels.
struct ByteProduct {
  const ByteChunk* left;  // one for each row
  const BytePanel* panels;
  float* sums;
  int64_t sum_row_stride;
  int64_t rows;
  int64_t depth;
  bool accumulate;
};

/// The kernels of one quantization format. Each depth is a whole number of the format's steps.
struct FormatKernels {
  void (*unpack)(const PackedPanel& panel, int64_t first, int64_t depth, BytePanel& target);
  void (*multiply)(const ByteProduct& product);
  /// Decodes into a panel of floats, for products that may not round their activations.
  void (*expand)(const BytePanel& source, int64_t depth, float* panel);
  /// One row, whose chunks are `stride` apart, straight from up to kMostStreams adjacent panels. It
  /// may be null.
  void (*multiply_row)(const PackedPanel* panels, int64_t count, const ByteChunk* left,
                       int64_t stride, int64_t depth, float* sums);
};

struct ByteKernels {
  /// How many panels a single row reads in turns, until it is tuned.
  int64_t usual_streams;
  /// Rounds the values of `count` groups of a chunk, from number `first` on.
  void (*round)(const float* values, int64_t first, int64_t count, ByteChunk& target);
  /// `value_type` and `block` matter for TENON_FORMAT_SCALED. Null for a format without kernels.
  const FormatKernels* (*find_format)(TenonFormat format, TenonType value_type, int64_t block);
};

struct Tier {
  const char* name;
  const ElementKernels& elements;
  const RowKernels& rows;
  const FloatKernels& floats;
  const ByteKernels& bytes;
};

#define TENON_DECLARE_TIER(tier)               \
  namespace tier {                             \
  extern const ElementKernels kElementKernels; \
  extern const RowKernels kRowKernels;         \
  extern const FloatKernels kFloatKernels;     \
  extern const ByteKernels kByteKernels;       \
  }
TENON_DECLARE_TIER(baseline)
TENON_DECLARE_TIER(avx2)
TENON_DECLARE_TIER(avx512)
TENON_DECLARE_TIER(avx512_vnni)
#undef TENON_DECLARE_TIER

}  // namespace tenon::cpu
