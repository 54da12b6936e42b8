#include "ops/left_side.hpp"

#include <cstring>
#include <functional>

namespace tenon::cpu {
namespace {

/// Short rows are prepared in numbers that fill the first of these, and long ones within the
/// second.
constexpr int64_t kUsualBytes = int64_t{1} << 20;
constexpr int64_t kMostBytes = int64_t{64} << 20;
/// What a chunk of a row takes in the largest of the rounded forms.
constexpr int64_t kMostChunkBytes =
    std::max({2 * sizeof(ByteChunk), sizeof(ShortChunk), kGroupsInChunk * sizeof(Bf16Group)});
/// From so many rows on, a matrix unit repays the decoding of weights to floats.
constexpr int64_t kMatrixBeatsShorts = 24;

/// The words that a row takes: whole chunks, unless it is shorter than one.
int64_t padded_words(int64_t words) {
  return sdk::round_up(words, words < kChunk ? kPanel : kChunk);
}

/// A group with an outlier rounds its other values coarsely, and a few such groups cause most of a
/// model's error. So a group is refined if its scale is this many times the row's typical one.
constexpr float kOutlierRatio = 3;

/// About the geometric mean of the scales above 0, since a float's bits grow as its logarithm.
float typical_scale(const LeftRows& row) {
  int64_t total = 0;
  int64_t count = 0;
  for (int64_t chunk = 0; chunk < row.chunks; ++chunk) {
    for (const float scale : row.part<ByteChunk>(chunk)->scales) {
      total += scale > 0 ? std::bit_cast<int32_t>(scale) : 0;
      count += scale > 0 ? 1 : 0;
    }
  }
  return count == 0 ? 0 : std::bit_cast<float>(static_cast<int32_t>(total / count));
}

void round_to_bytes(const ByteKernels& kernels, const float* values, const LeftRows& row) {
  for (int64_t number = 0; number < row.chunks; ++number) {
    kernels.round(values + number * kChunk, 0, kGroupsInChunk, *row.part<ByteChunk>(number));
  }
  const float limit = kOutlierRatio * typical_scale(row);
  for (int64_t number = 0; number < row.chunks; ++number) {
    ByteChunk& chunk = *row.part<ByteChunk>(number);
    ByteChunk& errors = *row.part<ByteChunk>(row.chunks + number);
    chunk.refined = 0;
    chunk.errors = &errors;
    for (int64_t group = 0; group < kGroupsInChunk; ++group) {
      if (chunk.scales[group] > limit) {
        float lost[kByteGroup];
        for (int64_t i = 0; i < kByteGroup; ++i) {
          const int64_t k = group * kByteGroup + i;
          lost[i] = static_cast<float>(values[number * kChunk + k] -
                                       chunk.codes[k] * double{chunk.scales[group]});
        }
        kernels.round(lost, group, 1, errors);
        chunk.refined |= 1U << group;
      }
    }
  }
}

/// Returns whether any group is left out.
bool round_to_16_bits(const Tier& tier, const float* values, const LeftRows& row) {
  if (row.rounding == Rounding::kBf16Pairs) {
    for (int64_t number = 0; number < row.chunks; ++number) {
      row.left_out[number] =
          tier.matrices->round(values + number * kChunk,
                               row.part<Bf16Group>(number * kGroupsInChunk), row.rounded_stride);
    }
  } else {
    const ShortKernels& kernels = tier.shorts;
    const auto round = row.rounding == Rounding::kShorts ? kernels.round : kernels.round_and_split;
    const float limit = kernels.outlier_limit(values, row.chunks);
    for (int64_t number = 0; number < row.chunks; ++number) {
      row.left_out[number] = round(values + number * kChunk, limit, *row.part<ShortChunk>(number));
    }
  }
  return std::any_of(row.left_out, row.left_out + row.chunks, std::identity());
}

int64_t part_bytes(Rounding rounding) {
  switch (rounding) {
    case Rounding::kNone:
      return 0;
    case Rounding::kBytes:
      return sizeof(ByteChunk);
    case Rounding::kBf16Pairs:
      return sizeof(Bf16Group);
    default:
      return sizeof(ShortChunk);
  }
}

}  // namespace

LeftRows LeftRows::slice(Range rows) const {
  LeftRows part = *this;
  part.count = rows.count;
  part.words = words + rows.first * row_stride;
  if (rounding != Rounding::kNone) {
    part.rounded += rows.first * part_bytes(rounding);
    part.left_out += rows.first * chunks;
  }
  return part;
}

LeftSide::LeftSide(Operation& owner, const sdk::MatmulForm& form, Needs needs, int64_t wanted_rows,
                   int64_t copies)
    : left_(form.left),
      source_(form.norm != nullptr ? form.norm->inputs[0] : form.left),
      before_(MapStage::of(owner.machine.tier, form.before)),
      norm_(form.norm != nullptr ? std::optional<NormStage>(*form.norm) : std::nullopt),
      needs_(needs),
      integers_(owner.value(left_).type == TENON_TYPE_I8),
      allows_bytes_(owner.request.precision == TENON_PRECISION_MIXED) {
  const int64_t depth = owner.largest(left_, -1);
  row_words_ = padded_words(depth) + kPanel;
  row_chunks_ = needs.rounded ? sdk::divide_up(depth, kChunk) : 0;
  rounded_row_bytes_ = row_chunks_ * kMostChunkBytes;
  const int64_t row_bytes = row_words_ * 4 + rounded_row_bytes_;
  const int64_t most = std::max(kUsualBytes / row_bytes, wanted_rows);
  int64_t rows = 1;
  for (int axis = 0; axis + 1 < owner.value(left_).rank(); ++axis) {
    rows = std::min(rows * std::min(owner.largest(left_, axis), most), most);
  }
  capacity_ = copies * std::max<int64_t>(std::min(rows, kMostBytes / row_bytes / copies), 1);
  row_ = owner.reserve_for_each_thread<float>(sdk::round_up(depth, kChunk));
  words_ = owner.reserve_shared<float>(capacity_ * row_words_);
  // A matrix unit reads a whole tile of rows, even past the last one.
  rounded_ = owner.reserve_shared<std::byte>(
      needs.rounded ? capacity_ * rounded_row_bytes_ + kMatrixRows * int64_t{sizeof(Bf16Group)}
                    : 0);
  left_out_ = owner.reserve_shared<GroupMask>(capacity_ * row_chunks_);
}

Rounding LeftSide::rounding_for(const Tier& tier, int64_t together) const {
  if (!needs_.rounded) {
    return Rounding::kNone;
  }
  if (allows_bytes_) {
    return Rounding::kBytes;
  }
  if (tier.matrices != nullptr && together >= kMatrixBeatsShorts) {
    return Rounding::kBf16Pairs;
  }
  return together <= tier.shorts.most_split_rows ? Rounding::kSplitShorts : Rounding::kShorts;
}

void LeftSide::encode(const Frame& frame, float* values, int64_t depth,
                      const LeftRows& target) const {
  const int64_t padded = sdk::round_up(depth, kChunk);
  std::fill(values + depth, values + padded, 0.0F);
  bool needs_words = needs_.words;
  if (target.rounding == Rounding::kBytes) {
    round_to_bytes(frame.tier.bytes, values, target);
  } else if (target.rounding != Rounding::kNone) {
    needs_words |= round_to_16_bits(frame.tier, values, target);
  }
  if (integers_) {
    for_pieces({0, sdk::round_up(depth, 2 * kPanel)}, 2 * kChunk, [&](Range part) {
      alignas(64) std::byte bytes[2 * kChunk];
      frame.tier.elements.narrow(TENON_TYPE_I8, values + part.first, part.count, bytes);
      frame.tier.floats.widen_pairs(bytes, part.count,
                                    target.words + part.first / (2 * kChunk) * target.chunk_stride);
    });
  } else if (needs_words) {
    for_pieces({0, sdk::round_up(depth, kPanel)}, kChunk, [&](Range chunk) {
      frame.tier.elements.widen(
          TENON_TYPE_F32, reinterpret_cast<const std::byte*>(values + chunk.first), chunk.count,
          target.words + chunk.first / kChunk * target.chunk_stride);
    });
  }
}

LeftRows LeftSide::place(const Frame& frame, int64_t skipped, int64_t count, int64_t together,
                         bool few) const {
  const int64_t words = padded_words(frame[left_].size(-1));
  // The extra line spreads long rows over the cache's sets.
  const int64_t row_stride = few ? words + kPanel : std::min(words, kChunk);
  return {.count = count,
          .few = few,
          .words = frame.at(words_) + skipped * row_words_,
          .chunk_stride = few ? kChunk : count * row_stride,
          .row_stride = row_stride,
          .rounding = rounding_for(frame.tier, together),
          .rounded = frame.at(rounded_) + skipped * rounded_row_bytes_,
          .rounded_stride = count,
          .left_out = frame.at(left_out_) + skipped * row_chunks_,
          .chunks = sdk::divide_up(frame[left_].size(-1), kChunk)};
}

void LeftSide::fill(const Frame& frame, int thread, int64_t first_row,
                    const LeftRows& target) const {
  const int64_t depth = frame[left_].size(-1);
  const bool only_moved = !norm_ && !needs_.rounded && !integers_ && depth % kPanel == 0;
  float* values = frame.at(row_, thread);
  for (int64_t row = 0; depth > 0 && row < target.count; ++row) {
    const Range elements{(first_row + row) * depth, depth};
    const LeftRows own = target.slice({row, 1});
    if (only_moved) {
      for_pieces({0, depth}, kChunk, [&](Range chunk) {
        produce(frame, before_, source_, {elements.first + chunk.first, chunk.count},
                own.words + chunk.first / kChunk * own.chunk_stride);
      });
      continue;
    }
    produce(frame, before_, source_, elements, values);
    if (norm_) {
      norm_->normalize(frame, values, depth);
      frame[left_].write(elements, values);
    }
    encode(frame, values, depth, own);
  }
}

LeftRows LeftSide::prepare(const Frame& frame, Range rows, int64_t together) const {
  const LeftRows all = place(frame, 0, rows.count, together, together <= kFewRows);
  frame.for_rows(rows.count, frame[left_].size(-1), [&](Range part, int thread) {
    fill(frame, thread, rows.first + part.first, all.slice(part));
  });
  return all;
}

LeftRows LeftSide::prepare_alone(const Frame& frame, int thread, Range rows) const {
  const LeftRows own =
      place(frame, capacity_ / frame.pool.threads() * thread, rows.count, rows.count, false);
  fill(frame, thread, rows.first, own);
  return own;
}

LeftRows LeftSide::pick_alone(const Frame& frame, int thread, std::span<const int64_t> rows) const {
  const int64_t count = std::ssize(rows);
  const LeftRows own =
      place(frame, capacity_ / frame.pool.threads() * thread, count, count, count <= kFewRows);
  for (int64_t i = 0; i < count; ++i) {
    fill(frame, thread, rows[i], own.slice({i, 1}));
  }
  return own;
}

}  // namespace tenon::cpu
