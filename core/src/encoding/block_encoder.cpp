#include "encoding/block_encoder.hpp"

#include <algorithm>
#include <cmath>

#include "support/error.hpp"
#include "tenon/sdk/types.hpp"

namespace tenon::core {
namespace {

constexpr float kLargestHalf = 65504;
constexpr float kLeastNormalHalf = 0x1p-14F;

float value_of_half(int bits) { return sdk::decode_float(TENON_TYPE_F16, bits); }

int nearest_half(float value) {
  return static_cast<int>(
      sdk::encode_float(TENON_TYPE_F16, std::clamp(value, -kLargestHalf, kLargestHalf)));
}

/// Rounds away from zero, so that a grid still reaches the values that it was made for.
int covering_half(float value) {
  const int bits = nearest_half(value);
  return std::abs(value_of_half(bits)) < std::min(std::abs(value), kLargestHalf) ? bits + 1 : bits;
}

struct EntryRange {
  int first;
  int last;
};

/// The entry of a field that is nearest to `wanted` / `unit`, with its neighbours.
EntryRange entries_near(const sdk::Field& field, float wanted, float unit) {
  if (!field || unit == 0) {
    return {0, 0};
  }
  const auto [least, most] =
      std::minmax({-field.zero, ((1 << field.bits()) - 1) * field.step - field.zero});
  const auto nearest = static_cast<int>(
      std::lround(std::clamp(wanted / unit, static_cast<float>(least), static_cast<float>(most))));
  return {std::max(nearest - 1, least), std::min(nearest + 1, most)};
}

const sdk::Format& encodable(const sdk::Format& format) {
  const int group = format.scales ? format.scales.span : format.block;
  require(!format.has_codebook() && format.factor_type == TENON_TYPE_F16 &&
              group <= static_cast<int>(ScaleGroup::kMostValues),
          "Tenon reads the format ", format.name, ", but cannot write it");
  return format;
}

}  // namespace

BlockEncoder::FieldWriter::FieldWriter(const sdk::Field& field, int block)
    : field_(field), count_(field ? block / field.span : 0) {
  for (const sdk::Slice& slice : field.slices) {
    for (size_t entry = 0; entry < count_ && slice.width > 0; ++entry) {
      places_.push_back(static_cast<uint16_t>(slice.bit(entry)));
    }
  }
}

void BlockEncoder::FieldWriter::write(const int* entries, uint8_t* block) const {
  const uint16_t* place = places_.data();
  int written = 0;
  for (const sdk::Slice slice : field_.slices) {
    for (size_t entry = 0; entry < count_ && slice.width > 0; ++entry, ++place) {
      // The step is 1 or -1, so to multiply by it is to divide by it.
      const int stored = (entries[entry] + field_.zero) * field_.step ^ field_.flip;
      const int bits = (stored >> written & ((1 << slice.width) - 1)) << *place % 8;
      block[*place / 8] |= static_cast<uint8_t>(bits);
      if (bits > UINT8_MAX) {
        block[*place / 8 + 1] |= static_cast<uint8_t>(bits >> 8);
      }
    }
    written += slice.width;
  }
}

BlockEncoder::BlockEncoder(const sdk::Format& format)
    : format_(encodable(format)),
      levels_(format),
      bases_(format.minima   ? Bases::NotPositive
             : format.offset ? Bases::Any
                             : Bases::Zero),
      group_length_(format.scales ? format.scales.span : format.block),
      codes_(format.codes, format.block),
      scales_(format.scales, format.block),
      minima_(format.minima, format.block),
      factor_(format.factor, format.block),
      offset_(format.offset, format.block) {}

void BlockEncoder::require_in_range(std::span<const float> values) const {
  const float reach = format_.offset ? static_cast<float>(format_.minima.extreme())
                                     : levels_.least * static_cast<float>(format_.scales.extreme());
  const float limit = kLargestHalf * std::abs(reach);
  for (const float value : values) {
    if (!(std::abs(value) <= limit)) [[unlikely]] {
      fail(TENON_INVALID_ARGUMENT, format_.name, " cannot hold the value ",
           std::isnan(value) ? "NaN" : text(value));
    }
  }
}

void BlockEncoder::choose_for_one_group(const ScaleGroup& group, Entries& entries) const {
  const Grid best = group.best_grid(bases_);
  entries.factor =
      std::abs(best.step) < kLeastNormalHalf ? covering_half(best.step) : nearest_half(best.step);
  entries.offset = nearest_half(best.base);
  group.write_levels({value_of_half(entries.factor), value_of_half(entries.offset)},
                     entries.codes.data());
}

/// The group of the largest step sets the factor, and that of the lowest base the offset. Each
/// group then takes the best of the integers near its own step and base.
void BlockEncoder::choose_for_groups(std::span<const ScaleGroup> groups, Entries& entries) const {
  std::array<Grid, kMostGroups> best;
  Grid extreme;
  for (size_t i = 0; i < groups.size(); ++i) {
    best[i] = groups[i].best_grid(bases_);
    extreme.step = std::abs(best[i].step) > std::abs(extreme.step) ? best[i].step : extreme.step;
    extreme.base = std::min(extreme.base, best[i].base);
  }
  entries.factor = covering_half(extreme.step / static_cast<float>(format_.scales.extreme()));
  entries.offset = covering_half(extreme.base / static_cast<float>(format_.minima.extreme()));
  const float factor = value_of_half(entries.factor);
  const float offset = value_of_half(entries.offset);
  const auto grid_of = [&](int scale, int minimum) {
    return Grid{factor * static_cast<float>(scale), offset * static_cast<float>(minimum)};
  };
  for (size_t i = 0; i < groups.size(); ++i) {
    const EntryRange scales = entries_near(format_.scales, best[i].step, factor);
    const EntryRange minima = entries_near(format_.minima, best[i].base, offset);
    float least_error = INFINITY;
    for (int scale = scales.first; scale <= scales.last; ++scale) {
      for (int minimum = minima.first; minimum <= minima.last; ++minimum) {
        if (const float error = groups[i].error_on(grid_of(scale, minimum)); error < least_error) {
          least_error = error;
          entries.scales[i] = scale;
          entries.minima[i] = minimum;
        }
      }
    }
    groups[i].write_levels(grid_of(entries.scales[i], entries.minima[i]),
                           &entries.codes[i * group_length_]);
  }
}

void BlockEncoder::encode(std::span<const float> values, std::span<const float> importance,
                          uint8_t* block) const {
  require_in_range(values);
  const auto group_at = [&](size_t first) {
    return ScaleGroup(levels_, values.subspan(first, group_length_),
                      importance.empty() ? importance : importance.subspan(first, group_length_));
  };
  Entries entries;
  if (format_.scales) {
    std::array<ScaleGroup, kMostGroups> groups;
    const size_t count = values.size() / group_length_;
    for (size_t i = 0; i < count; ++i) {
      groups[i] = group_at(i * group_length_);
    }
    choose_for_groups(std::span(groups).first(count), entries);
  } else {
    choose_for_one_group(group_at(0), entries);
  }
  if (levels_.is_table()) {
    for (int& code : std::span(entries.codes).first(values.size())) {
      code = static_cast<int>(std::ranges::find(format_.levels, code) - format_.levels.begin());
    }
  }
  std::fill_n(block, format_.bytes, 0);
  codes_.write(entries.codes.data(), block);
  scales_.write(entries.scales.data(), block);
  minima_.write(entries.minima.data(), block);
  factor_.write(&entries.factor, block);
  offset_.write(&entries.offset, block);
}

}  // namespace tenon::core
