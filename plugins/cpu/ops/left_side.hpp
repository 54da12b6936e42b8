// The left side of a matmul, which is made ready once for all the products that share it.
#pragma once

#include <cstring>

#include "ops/stages.hpp"

namespace tenon::cpu {

/// Up to this many rows, a product of floats streams its weights past them without a copy.
constexpr int64_t kFewRows = 16;

/// The form in which activations meet quantized weights.
enum class Rounding : uint8_t {
  kNone,
  kBytes,        // ByteChunk [k / kChunk][r], and then as many for the rounding errors
  kSplitShorts,  // ShortChunk [k / kChunk][r]
  kShorts,       // the same, with whole codes
  kBf16Pairs,    // Bf16Group [k / kByteGroup][r]
};

/// Rows in the forms that kernels read. Every form is padded with zeros.
struct LeftRows {
  int64_t count = 0;
  bool few = false;
  /// Floats, or pairs of I16. Word k of row r is at [k / kChunk][r][k % kChunk], by these strides.
  /// The rows of `few` are contiguous.
  float* words = nullptr;
  int64_t chunk_stride = 0;
  int64_t row_stride = 0;
  /// In place of the strides: see TileProduct.
  const int32_t* row_offsets = nullptr;
  const int32_t* word_offsets = nullptr;

  Rounding rounding = Rounding::kNone;
  std::byte* rounded = nullptr;
  int64_t rounded_stride = 0;  // between the chunks or groups of a row, counted in them
  /// [r][k / kChunk]: the groups that 16 bits do not serve. They are zeros in the rounded form, and
  /// their rows have words.
  GroupMask* left_out = nullptr;
  int64_t chunks = 0;

  /// Chunk or group number `number` of the first row.
  template <class Part>
  Part* part(int64_t number) const {
    return reinterpret_cast<Part*>(rounded) + number * rounded_stride;
  }
  LeftRows slice(Range rows) const;
};

class LeftSide {
 public:
  struct Needs {
    bool words = false;
    bool rounded = false;
  };

  /// It holds at least `wanted_rows` rows at once, unless they are very long.
  /// With several `copies`, it has room for that many times as much.
  LeftSide(Operation& owner, const sdk::MatmulForm& form, Needs needs, int64_t wanted_rows,
           int64_t copies = 1);

  int64_t capacity() const { return capacity_; }
  /// Runs the form's MAP and norm over rows, which are numbered through all batches. All threads
  /// share the work. A product takes up to `together` of them at once.
  LeftRows prepare(const Frame& frame, Range rows, int64_t together) const;
  /// The same within a task, in the thread's own share of the capacity.
  LeftRows prepare_alone(const Frame& frame, int thread, Range rows) const;
  /// The same for a list of rows.
  LeftRows pick_alone(const Frame& frame, int thread, std::span<const int64_t> rows) const;

 private:
  Rounding rounding_for(const Tier& tier, int64_t together) const;
  /// The place of `count` rows, after that of `skipped` others.
  LeftRows place(const Frame& frame, int64_t skipped, int64_t count, int64_t together,
                 bool few) const;
  void fill(const Frame& frame, int thread, int64_t first_row, const LeftRows& target) const;
  void encode(const Frame& frame, float* values, int64_t depth, const LeftRows& target) const;

  int32_t left_;
  int32_t source_;
  std::optional<MapStage> before_;
  std::optional<NormStage> norm_;
  Needs needs_;
  bool integers_;
  bool allows_bytes_;
  int64_t row_words_ = 0;
  int64_t row_chunks_ = 0;
  int64_t rounded_row_bytes_ = 0;
  int64_t capacity_ = 0;
  Scratch<float> row_;
  Scratch<float> words_;
  Scratch<std::byte> rounded_;
  Scratch<GroupMask> left_out_;
};

/// Turns I8 values, stored as `Source`, into words of two I16. An odd one out is paired with 0.
template <class Source>
void pair_up(const Source* values, int64_t count, float* words) {
  auto* halves = reinterpret_cast<int16_t*>(words);
  int64_t i = 0;
  // The copy lets the compiler use vectors, and lets `words` be the place of I32 `values`.
  for (; i + kPanel <= count; i += kPanel) {
    std::array<Source, kPanel> run;
    std::memcpy(run.data(), values + i, sizeof(run));
    for (int64_t lane = 0; lane < kPanel; ++lane) {
      halves[i + lane] = int16_t{static_cast<int8_t>(run[lane])};
    }
  }
  for (; i < sdk::round_up(count, 2); ++i) {
    halves[i] = int16_t{static_cast<int8_t>(i < count ? values[i] : 0)};
  }
}

}  // namespace tenon::cpu
