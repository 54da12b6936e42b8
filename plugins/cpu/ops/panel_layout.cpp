#include "ops/panel_layout.hpp"

#include <cstring>

#include "ops/strided_copy.hpp"

namespace tenon::cpu {
namespace {

constexpr int64_t kScaledStep = 32;
/// The fewest values that kernels take under one scale.
constexpr int64_t kSmallestGroup = 16;

/// Exchanges the bits of `mask` with those `distance` above them.
constexpr uint32_t exchange(uint32_t word, uint32_t mask, int distance) {
  const uint32_t difference = (word ^ word >> distance) & mask;
  return word ^ difference ^ difference << distance;
}

/// Moves code i of each word to byte i % 4, where one mask then picks four neighbours; or back.
void shuffle_codes(int bits, bool back, std::byte* words, int64_t stride, int64_t count) {
  for (int64_t i = 0; bits < 8 && i < count; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, words + i * stride, sizeof(word));
    if (bits == 2) {
      word = exchange(exchange(word, 0x0000f0f0, 12), 0x00cc00cc, 6);
    } else if (back) {
      word = exchange(exchange(word, 0x00f000f0, 4), 0x0000ff00, 8);
    } else {
      word = exchange(exchange(word, 0x0000ff00, 8), 0x00f000f0, 4);
    }
    std::memcpy(words + i * stride, &word, sizeof(word));
  }
}

/// Where the units and the extras start in a GGUF block. The extras are its factor.
std::pair<int64_t, int64_t> block_parts(const PanelFormat& format) {
  return {format.extras_start == 0 ? format.extra_bytes : 0, format.extras_start};
}

PanelFormat float_format(const sdk::Scheme* scheme, TenonType type) {
  const int64_t bytes = sdk::type_bytes(type);
  return {.scheme = scheme, .element = type, .step_bytes = bytes, .unit_bytes = bytes};
}

std::optional<PanelFormat> scaled_format(const Tier& tier, const sdk::Scheme& scheme,
                                         int64_t depth) {
  const int bits = sdk::type_info(scheme.value_type).bits;
  const bool one_scale = scheme.scale_type == TENON_TYPE_NONE || depth <= scheme.block;
  const bool adjacent = depth <= scheme.block || scheme.block * bits == scheme.block_bytes * 8;
  if (!adjacent || (!one_scale && scheme.block % kSmallestGroup != 0)) {
    return std::nullopt;
  }
  PanelFormat format = float_format(&scheme, scheme.value_type);
  if (!sdk::is_fp8(scheme.value_type)) {
    format = {.scheme = &scheme,
              .kernels = tier.bytes.find_format(scheme.format, scheme.value_type,
                                                one_scale ? kScaledStep : scheme.block),
              .step = kScaledStep,
              .step_bytes = kScaledStep * bits / 8};
    if (format.kernels == nullptr) {
      return std::nullopt;
    }
  }
  format.extra_bytes =
      scheme.scale_type == TENON_TYPE_NONE ? 0 : sdk::type_bytes(scheme.scale_type);
  return format;
}

}  // namespace

std::optional<PanelFormat> PanelFormat::of(const Tier& tier, const sdk::Value& value,
                                           int64_t depth) {
  if (value.type == TENON_TYPE_I8 && depth % 2 == 0) {
    return PanelFormat{.element = TENON_TYPE_I8, .step = 2, .step_bytes = 2, .unit_bytes = 2};
  }
  if (!value.scheme) {
    return sdk::compute_type(value.type) == TENON_TYPE_F32
               ? std::optional(float_format(nullptr, value.type))
               : std::nullopt;
  }
  const sdk::Scheme& scheme = *value.scheme;
  if (scheme.format == TENON_FORMAT_SCALED) {
    return scaled_format(tier, scheme, depth);
  }
  const std::optional<sdk::Format> known = scheme.description(depth);
  if (!known) {
    return std::nullopt;
  }
  return PanelFormat{.scheme = &scheme,
                     .kernels = tier.bytes.find_format(scheme.format, TENON_TYPE_NONE, 0),
                     .step = scheme.block,
                     .step_bytes = scheme.block_bytes,
                     .extra_bytes = scheme.block_bytes % 4,
                     .extras_start = known->factor.slices[0].first / 8};
}

PanelLayout::PanelLayout(const PanelFormat& format, int64_t matrices, int64_t rows, int64_t depth)
    : format_(format),
      matrices_(matrices),
      rows_(rows),
      depth_(depth),
      panels_(sdk::divide_up(rows, kPanel)),
      steps_(sdk::divide_up(depth, format.step)),
      block_(format.extra_bytes > 0 && depth > format.scheme->block ? format.scheme->block
                                                                    : padded_depth()),
      units_in_step_(format.step_bytes / format.unit_bytes),
      blocks_(sdk::divide_up(padded_depth(), block_)) {}

std::optional<PanelLayout> PanelLayout::of_constant(const Tier& tier, const sdk::Value& value,
                                                    uint64_t id) {
  const int row_axes = id == kFiltersId ? 2 : 1;
  const auto fixed = [](sdk::Dim size) { return size.constant() && size.factor > 0; };
  if ((id != kId && (id != kFiltersId || value.scheme)) || value.rank() <= row_axes ||
      !std::ranges::all_of(value.shape, fixed) ||
      value.strides != sdk::Value::dense(value.type, value.shape, value.scheme).strides) {
    return std::nullopt;
  }
  const int64_t depth = value.size(-1).factor * (row_axes == 2 ? value.size(-2).factor : 1);
  const std::optional<PanelFormat> format = PanelFormat::of(tier, value, depth);
  // A pair of integers lies within one tap.
  if (!format || (value.type == TENON_TYPE_I8 && value.size(-1).factor % 2 != 0)) {
    return std::nullopt;
  }
  return PanelLayout(*format, value.at({}).count(value.rank() - row_axes - 1),
                     value.size(-row_axes - 1).factor, depth);
}

int64_t PanelLayout::plain_bytes() const {
  if (format_.scheme == nullptr) {
    return matrices_ * rows_ * steps_ * format_.step_bytes;
  }
  return matrices_ * rows_ * sdk::divide_up(depth_, format_.scheme->block) *
         (format_.scheme->block_bytes + (format_.scaled() ? format_.extra_bytes : 0));
}

PackedPanel PanelLayout::panel(const std::byte* packed, int64_t number) const {
  return {.codes = packed + units_offset(number),
          .extras = packed + extras_offset(number),
          .scale_type = format_.scaled() ? format_.scheme->scale_type : TenonType{TENON_TYPE_NONE},
          .scale_bytes = format_.extra_bytes,
          .block = block_,
          .tensor_scale = tensor_scale(packed)};
}

void PanelLayout::pack_row(const std::byte* source, const std::byte* scales, std::byte* units,
                           std::byte* extras) const {
  const int64_t unit = format_.unit_bytes;
  const int64_t extra = format_.extra_bytes;
  if (format_.scheme == nullptr) {
    copy_strided(unit, source, unit, steps_, units, unit * kPanel);
  } else if (format_.scaled()) {
    const int bits = sdk::type_info(format_.scheme->value_type).bits;
    const int64_t bytes = sdk::divide_up(depth_ * bits, 8);
    copy_strided(unit, source, unit, bytes / unit, units, unit * kPanel);
    std::copy_n(source + bytes / unit * unit, bytes % unit, units + bytes / unit * unit * kPanel);
    shuffle_codes(bits, false, units, unit * kPanel, steps_ * units_in_step_);
    copy_strided(extra, scales, extra, sdk::divide_up(depth_, block_), extras, extra * kPanel);
  } else {
    const auto [units_start, extras_start] = block_parts(format_);
    for (int64_t i = 0; i < units_in_step_; ++i) {
      copy_strided<4>(source + units_start + i * unit, format_.step_bytes, steps_,
                      units + i * unit * kPanel, units_in_step_ * unit * kPanel);
    }
    copy_strided(extra, source + extras_start, format_.step_bytes, steps_, extras, extra * kPanel);
  }
}

void PanelLayout::pack(sdk::QuantizedParts<const std::byte> source, int64_t offset,
                       int64_t row_stride, int64_t panel, std::byte* packed) const {
  const int64_t rows = std::min(kPanel, rows_ - panel % panels_ * kPanel);
  std::byte* units = packed + units_offset(panel);
  std::byte* extras = packed + extras_offset(panel);
  if (rows < kPanel || depth_ < padded_depth()) {
    std::fill(units, packed + units_offset(panel + 1), std::byte{0});
    std::fill(extras, packed + extras_offset(panel + 1), std::byte{0});
  }
  const sdk::Scheme* scheme = format_.scheme;
  const bool scales_apart = format_.scaled() && format_.extra_bytes > 0;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t block =
        (offset + row * row_stride) / (scheme != nullptr ? scheme->block : format_.step);
    pack_row(source.data + block * (scheme != nullptr ? scheme->block_bytes : format_.step_bytes),
             scales_apart ? source.scales + block * format_.extra_bytes : nullptr,
             units + row * format_.unit_bytes, extras + row * format_.extra_bytes);
  }
}

void PanelLayout::pack_tensor_scale(const std::byte* source, std::byte* packed) const {
  if (has_tensor_scale()) {
    sdk::store_element(TENON_TYPE_F32, packed + extras_offset(panel_count()),
                       sdk::load_element(format_.scheme->tensor_scale_type, source));
  }
}

void PanelLayout::restore(const std::byte* packed, int64_t row, Range steps,
                          std::byte* target) const {
  const int64_t unit = format_.unit_bytes;
  const int64_t lane = row % rows_ % kPanel;
  const std::byte* units =
      packed + units_offset(panel_of(row)) + (steps.first * units_in_step_ * kPanel + lane) * unit;
  if (format_.scheme == nullptr || format_.scaled()) {
    copy_strided(unit, units, unit * kPanel, steps.count * units_in_step_, target, unit);
    if (format_.kernels != nullptr) {
      shuffle_codes(sdk::type_info(format_.scheme->value_type).bits, true, target, unit,
                    steps.count * units_in_step_);
    }
    return;
  }
  const auto [units_start, extras_start] = block_parts(format_);
  for (int64_t step = 0; step < steps.count; ++step) {
    copy_strided<4>(units + step * units_in_step_ * unit * kPanel, unit * kPanel, units_in_step_,
                    target + step * format_.step_bytes + units_start, unit);
  }
  const int64_t extra = format_.extra_bytes;
  copy_strided(extra, packed + extras_offset(panel_of(row)) + (steps.first * kPanel + lane) * extra,
               extra * kPanel, steps.count, target + extras_start, format_.step_bytes);
}

float PanelLayout::block_scale(const std::byte* packed, int64_t row, int64_t block) const {
  if (!format_.scaled() || format_.extra_bytes == 0) {
    return 1;
  }
  const int64_t place = (block * kPanel + row % rows_ % kPanel) * format_.extra_bytes;
  return sdk::load_element(format_.scheme->scale_type,
                           packed + extras_offset(panel_of(row)) + place)
      .real();
}

float PanelLayout::tensor_scale(const std::byte* packed) const {
  return has_tensor_scale()
             ? sdk::load_element(TENON_TYPE_F32, packed + extras_offset(panel_count())).real()
             : 1;
}

}  // namespace tenon::cpu
