#include "plan/weights.hpp"

#include <algorithm>

#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::vulkan {

using namespace gpu;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int64_t kPieceBytes = 16;

struct FormatInfo {
  std::string_view name;
  int64_t piece_values;
};

constexpr std::array<FormatInfo, 12> kFormats{{{"DECODED", 4},
                                               {"F32", 4},
                                               {"F16", 8},
                                               {"BF16", 8},
                                               {"E4M3", 16},
                                               {"E5M2", 16},
                                               {"I8", 16},
                                               {"Q8_0", 16},
                                               {"Q4_0", 32},
                                               {"Q4_K", 32},
                                               {"Q6_K", 32},
                                               {"NVFP4", 32}}};

const FormatInfo& info_of(Format format) { return kFormats.at(static_cast<size_t>(format)); }
std::string macro_of(Format format) { return text("FORMAT_", info_of(format).name); }

Format format_of_elements(TenonType type) {
  switch (type) {
    case TENON_TYPE_F32:
      return Format::F32;
    case TENON_TYPE_F16:
      return Format::F16;
    case TENON_TYPE_BF16:
      return Format::BF16;
    case TENON_TYPE_F8_E4M3:
      return Format::E4M3;
    case TENON_TYPE_F8_E5M2:
      return Format::E5M2;
    default:
      return Format::Decoded;
  }
}

Format format_of_scaled(const Request& request, const Value& value) {
  const Scheme& scheme = *value.scheme;
  if (scheme.value_type == TENON_TYPE_F4_E2M1) {
    const bool nvfp4 = scheme.block == 16 && scheme.scale_type == TENON_TYPE_F8_E4M3;
    return nvfp4 ? Format::NVFP4 : Format::Decoded;
  }
  if (scheme.scale_type != TENON_TYPE_NONE && scheme.block < request.largest(value.size(-1))) {
    return Format::Decoded;
  }
  return scheme.value_type == TENON_TYPE_I8 ? Format::I8 : format_of_elements(scheme.value_type);
}

Format format_of_blocks(const Request& request, const Value& value) {
  const bool split = value.layout == kSplitLayout;
  switch (value.scheme->format) {
    case TENON_FORMAT_SCALED:
      return format_of_scaled(request, value);
    case TENON_FORMAT_Q4_0:
      return split ? Format::Q4_0 : Format::Decoded;
    case TENON_FORMAT_Q8_0:
      return split ? Format::Q8_0 : Format::Decoded;
    case TENON_FORMAT_Q6_K:
      return split ? Format::Q6_K : Format::Decoded;
    case TENON_FORMAT_Q4_K:
      return Format::Q4_K;
    default:
      return Format::Decoded;
  }
}

/// The members of a Row after its format.
std::string row_members(Source& source, int32_t index, Format format, const Coordinates& row) {
  const Value& value = source.value(index);
  const std::string offset = offset_of(source, index, row);
  if (!value.scheme) {
    return text(address_of(source, index), " + int64_t(", offset, ") * ", type_bytes(value.type),
                ", 0ul, 1.0");
  }
  const std::string block = text("tn_quotient(", offset, ", ", value.scheme->block, ")");
  const BlockParts parts = block_parts(source, index, block);
  if (value.scheme->format != TENON_FORMAT_SCALED) {
    return text(parts.wide, ", ", parts.rest, ", 1.0");
  }
  if (format == Format::NVFP4) {
    return text(parts.wide, ", ", address_of(source, index, Touch::Read, Part::Scales),
                " + int64_t(", block, "), ", tensor_scale_of(source, index));
  }
  return text(parts.wide, ", 0ul, ", block_scale_of(source, index, block), " * ",
              tensor_scale_of(source, index));
}

}  // namespace

/// A format needs rows that start at a piece, and end with a whole one and with a whole block.
Format format_of(const Request& request, const Value& value) {
  const Format format =
      value.scheme ? format_of_blocks(request, value) : format_of_elements(value.type);
  const int64_t values = info_of(format).piece_values;
  const bool gguf = value.scheme && value.scheme->format != TENON_FORMAT_SCALED;
  bool suits = value.alignment >= kPieceBytes && value.stride(-1) == Dim(1) &&
               request.divisor(value.size(-1)) % (gguf ? value.scheme->block : values) == 0;
  for (int axis = 0; axis + 1 < value.rank(); ++axis) {
    const Dim stride{std::abs(value.stride(axis).factor), value.stride(axis).symbol};
    suits = suits && request.divisor(stride) % values == 0 &&
            (!gguf || request.divisor(stride) % value.scheme->block == 0);
  }
  return suits ? format : Format::Decoded;
}

Weights::Weights(const Plan& plan, const Product& product) {
  bool native = true;
  for (const int32_t index : product.all_weights()) {
    formats_[index] = format_of(plan.request, plan.value(index));
    native = native && formats_[index] != Format::Decoded;
  }
  for (auto& [index, format] : formats_) {
    format = native ? format : Format::Decoded;
  }
}

bool Weights::bytes() const {
  return std::ranges::all_of(formats_, [](const auto& each) { return each.second >= Format::I8; });
}

int64_t Weights::piece_values() const {
  int64_t most = 0;
  for (const auto& [index, format] : formats_) {
    most = std::max(most, info_of(format).piece_values);
  }
  return most;
}

void Weights::define(Source& source, const Product& product) const {
  for (int64_t number = 0; number < std::ssize(kFormats); ++number) {
    source.define(macro_of(static_cast<Format>(number)), number);
  }
  int64_t present = 0;
  for (const auto& [index, format] : formats_) {
    present |= 1 << static_cast<int>(format);
  }
  source.define("FORMATS", present);
  source.define("INTEGERS", product.integers ? 1 : 0);
  const auto is_f32 = [&](int32_t index) {
    return source.value(index).type == TENON_TYPE_F32 && !source.value(index).scheme;
  };
  const bool true_f32 =
      is_f32(product.form.left) && std::ranges::all_of(product.all_weights(), is_f32);
  source.define("CHECKS_UNDERFLOW", true_f32 && source.plan.target.flushes_subnormals ? 1 : 0);
  if (decoded()) {
    define_weights(source, product, "load_weights", 4);
    source.append_file("decoded");
    return;
  }
  source.append_file("formats");
  define_for_weights(source, product, "Row", "row_of", "int unused",
                     [&](int32_t index, const Coordinates& row) {
                       const Format format = formats_.at(index);
                       return text("return Row(", macro_of(format), ", ",
                                   row_members(source, index, format, row), ");");
                     });
  source.define("weight_row(projection, side, batch, job)",
                "row_of(projection, side, batch, job, 0)");
}

std::string Weights::each_format(const Product& product) const {
  std::map<std::string, std::string> conditions;  // by the calls that they lead to
  for (size_t number = 0; number < product.form.projections.size(); ++number) {
    const Projection& projection = product.form.projections[number];
    const std::string first = macro_of(formats_.at(Product::weights(projection, 0)));
    const std::string second = macro_of(formats_.at(Product::weights(projection, 1)));
    std::string& condition =
        conditions[first == second
                       ? text("accumulate(", first, ", 0, 1);")
                       : text("accumulate(", first, ", 0, 0); accumulate(", second, ", 1, 1);")];
    condition += text(condition.empty() ? "" : " || ", "projection == ", number);
  }
  std::string code;
  size_t left = conditions.size();
  for (const auto& [calls, condition] : conditions) {
    code +=
        --left > 0 ? text("if (", condition, ") { ", calls, " } else ") : text("{ ", calls, " }");
  }
  return code;
}

}  // namespace tenon::vulkan
