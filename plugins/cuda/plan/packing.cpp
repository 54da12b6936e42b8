#include "plan/packing.hpp"

#include <algorithm>

#include "plan/product.hpp"
#include "tenon/sdk/gpu/weights.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kMostPackedSize = int64_t{1} << 28;

/// TMA moves at most 2 KiB of a strip at once.
int longest_unit(const Format& format) {
  return (format.codes.bits() == 8 && format.codes.span == 1 ? 2 : 4) * kStepDepth;
}

/// A GGUF format's layout is its number. Those of scaled schemes follow, from 256.
constexpr std::array<TenonType, 6> kScaledLayouts{TENON_TYPE_I8,      TENON_TYPE_F8_E4M3,
                                                  TENON_TYPE_F8_E5M2, TENON_TYPE_F4_E2M1,
                                                  TENON_TYPE_I4,      TENON_TYPE_I2};

/// The members that kernels/packed.cu reads.
std::string description(Source& source, const PackedFormat& packed, const Scheme& scheme) {
  const Format& format = packed.format;
  const auto levels = std::bit_cast<std::array<uint64_t, 2>>(format.levels);
  const bool e4m3 = format.code_type == TENON_TYPE_F8_E4M3;
  const int top = format.has_integers() ? format.top() : e4m3 ? 448 : 57344;
  const std::initializer_list<std::pair<std::string_view, int64_t>> integers{
      {"UnitSteps", packed.unit_steps},
      {"UnitBytes", packed.unit_bytes},
      {"ChunkSteps", packed.chunk_steps()},
      {"CodeBits", format.codes.bits()},
      {"CodeSpan", format.codes.span},
      {"CodeStep", format.codes.step},
      {"CodeZero", format.codes.zero},
      {"TableWords", std::ssize(scheme.decoder.table)},
      {"SignBits", format.signs.bits()},
      {"SignSpan", format.signs.span},
      {"ScaleBits", format.scales.bits()},
      {"ScaleSpan", std::max(format.scales.span, 16)},
      {"ScaleStep", format.scales.step},
      {"ScaleZero", format.scales.zero},
      {"MinimumBits", format.minima.bits()},
      {"FactorBits", format.factor.bits()},
      {"FactorSpan", std::clamp(format.factor.span, 16, longest_unit(format))},
      {"HalfFactor", format.id != TENON_FORMAT_SCALED && format.factor.bits() == 16},
      {"OffsetSign", format.offset ? format.minima.step : 0},
      {"HasRowScale", packed.has_row_scale},
      {"Top", top * std::abs(format.scales.extreme())},
      {"TopMinimum", std::abs(format.minima.extreme())}};
  std::string members;
  for (const auto& [name, number] : integers) {
    members += text("static constexpr int k", name, " = ", number, ";\n");
  }
  return text(members, "static constexpr unsigned long long kLowLevels = ", levels[0],
              "ull, kHighLevels = ", levels[1],
              "ull;\nstatic constexpr float kGain = ", format.gain, "f;\nusing Code = ",
              format.has_integers() ? "I8"
              : e4m3                ? "E4M3"
                                    : "E5M2",
              ";\nTN_INLINE float widen_factor(unsigned bits) { return ",
              format.factor ? factor_widening(format) + "(bits)" : "1",
              "; }\nTN_INLINE const int* table() { return ",
              format.has_codebook() ? define_table(source, scheme) : "nullptr", "; }\n");
}

/// Defines `read_fields(row, column, fields)`, for a value of plain rows.
void define_read_fields(Source& source, const Format& format) {
  const int data = format.id == TENON_FORMAT_SCALED ? format.wide_bytes() : format.bytes;
  const auto block_bits = [&](const std::string& offset, int bytes) {
    return read_bytes(text("(", offset, " < ", data, " ? data : scales - ", data, ") + ", offset),
                      bytes);
  };
  const Emitted fields =
      emit(fields_of(format), Dialect::Cuda, {.inputs = {"j"}, .block_bits = block_bits});
  std::string body =
      text("const int j = (unsigned)column % ", format.block,
           ";\nconst long long block = (unsigned)column / ", format.block,
           ";\nconst long long data = a.data + row * a.row_bytes + block * ", data,
           ";\nconst long long scales = a.scales + row * a.row_scale_bytes + block * ",
           format.bytes - data, ";\n", fields.statements);
  for (size_t i = 0; i < fields.results.size(); ++i) {
    body += text("fields[", i, "] = ", fields.results[i], ";\n");
  }
  source.function("void", "read_fields", "long long row, int column, unsigned (&fields)[6]", body);
}

bool multiplies_by(const Use& use) {
  const Node& node = use.request.nodes[0];
  const TenonOp op = use.request.values[use.operand].rank() == 2 ? TENON_OP_MATMUL
                                                                 : TENON_OP_INDEXED_MATMUL;
  return node.op == op && node.inputs[1] == use.operand;
}

/// Whether experts follow each other as the rows of one matrix, each from the start of a strip.
bool is_stack(const Value& value) {
  return value.rank() == 3 && value.size(0).factor <= kMostExperts &&
         value.size(1).factor % kStripRows == 0 && packed_rows(value) < kMostPackedSize &&
         value.stride(0) == Dim(value.size(1).factor * value.size(2).factor);
}

Layout packed_layout(std::span<const Use> uses) {
  Value value = uses[0].request.values[uses[0].operand];
  const std::optional<PackedFormat> format = PackedFormat::of(value);
  const auto reads_whole = [&](const Use& use) {
    const Value& seen = use.request.values[use.operand];
    return seen.shape == value.shape && seen.scheme == value.scheme && PackedFormat::of(seen) &&
           (multiplies_by(use) ? use.request.precision != TENON_PRECISION_EXACT : value.rank() == 2);
  };
  if (!format || !std::ranges::all_of(uses, reads_whole) ||
      std::ranges::none_of(uses, multiplies_by)) {
    return {};
  }
  value.layout = format->layout;
  const PlainRowBytes row = plain_row_bytes(value);
  const int64_t bytes = packed_bytes(value);
  // Row words and the padding of the last strip may add 3%, and a page.
  if ((bytes - 4096) * 100 > packed_rows(value) * (row.data + row.scales) * 103) {
    return {};
  }
  return {format->layout, static_cast<uint64_t>(bytes)};
}

}  // namespace

std::optional<PackedFormat> PackedFormat::of(const Value& value) {
  const auto in_range = [](Dim size) {
    return size.constant() && size.factor > 0 && size.factor < kMostPackedSize;
  };
  if (!value.scheme || !std::ranges::all_of(value.shape, in_range) ||
      !(value.rank() == 2 || is_stack(value))) {
    return std::nullopt;
  }
  const Scheme& scheme = *value.scheme;
  const int64_t depth = value.size(-1).factor;
  const std::optional<Format> format = scheme.description(depth);
  const bool tensor_scale = scheme.tensor_scale_type != TENON_TYPE_NONE;
  const bool row_scale = format && !format->factor && scheme.scale_type != TENON_TYPE_NONE;
  // The product of those two would be rounded once too often.
  if (!format || (row_scale && tensor_scale) || value.stride(-1) != Dim(1) ||
      value.stride(-2) != Dim(depth) || depth % kStepDepth != 0 || depth % scheme.block != 0) {
    return std::nullopt;
  }
  const int unit = std::clamp(format->block, kStepDepth, longest_unit(*format));
  int row_bits = 0;
  for (const Field& field : format->fields()) {
    row_bits += field ? field.bits() * std::max(unit / field.span, 1) : 0;
  }
  PackedFormat packed{*format,
                      format->id,
                      text("Format_", format->name),
                      row_scale || tensor_scale,
                      unit / kStepDepth,
                      static_cast<int>(round_up(row_bits, 16))};
  if (format->id == TENON_FORMAT_SCALED) {
    packed.layout =
        256 + (std::ranges::find(kScaledLayouts, scheme.value_type) - kScaledLayouts.begin());
    packed.name += text(packed.layout, "_", format->factor.span, "_", format->factor_type, "_",
                        packed.has_row_scale);
  }
  return packed;
}

PackedFormat format_of(const Value& value) {
  const std::optional<PackedFormat> format = PackedFormat::of(value);
  if (!format || format->layout != value.layout) {
    decline("the layout ", value.layout, " is unknown for this type and shape");
  }
  return *format;
}

std::string include_format(Source& source, const Value& value) {
  const PackedFormat format = format_of(value);
  source.include("packed");
  if (source.first_use(format.name)) {
    source.append_head(
        text("struct ", format.name, " {\n", description(source, format, *value.scheme), "};\n"));
  }
  return format.name;
}

bool Target::reads_layout(const Value& value) const {
  if (value.layout == kSplitLayout) {
    return value.rank() == 3 && splits(value);
  }
  const std::optional<PackedFormat> format = PackedFormat::of(value);
  return format && format->layout == value.layout;
}

std::string Target::load_packed(Source& source, int32_t value, const Run& run,
                                const std::string& array) const {
  const Value& packed = source.value(value);
  const std::string row = packed.rank() == 2 ? run.at[0]
                                             : text("(", run.at[0], ") * ", packed.size(1).factor,
                                                    " + (", run.at[1], ")");
  return text("PackedLayout<", include_format(source, packed), ">::load<", run.width, ">(",
              address_of(source, value), ", ",
              source.integer(text("v", value, "_rows"), launch_constant(packed_rows(packed))), ", ",
              source.integer(text("v", value, "_depth"), launch_dim(packed.size(-1))), ", ",
              row, ", ", run.at.back(), ", ", array, ");\n");
}

Layout choose_layout(std::span<const Use> uses) {
  const Layout packed = packed_layout(uses);
  // Other experts are read by the SDK's readers.
  if (packed.id == 0 && std::ranges::all_of(uses, [](const Use& use) {
        return use.request.nodes[0].op == TENON_OP_INDEXED_MATMUL;
      })) {
    return choose_split_layout(uses[0].request.values[uses[0].operand]);
  }
  return packed;
}

int64_t packed_bytes(const Value& value) {
  const PackedFormat format = format_of(value);
  const int64_t words = (format.format.factor ? 1 : 0) + (format.has_row_scale ? 1 : 0);
  return divide_up(packed_rows(value), kStripRows) *
         (format.strip_bytes(value.size(-1).factor) + kStripRows * words * 4);
}

PlainRowBytes plain_row_bytes(const Value& value) {
  const Scheme& scheme = *value.scheme;
  const int64_t blocks = value.size(-1).factor / scheme.block;
  return {blocks * scheme.block_bytes,
          scheme.scale_type == TENON_TYPE_NONE ? 0 : blocks * type_bytes(scheme.scale_type)};
}

Dispatch pack_dispatch(const Value& value, const Target& target) {
  const Scheme& scheme = *value.scheme;
  const PlainRowBytes row = plain_row_bytes(value);
  Plan plan({}, target);
  Source source(plan, "pack", 256);
  add_alias(source, "Format", include_format(source, value));
  source.address("data", plan.place(0), Touch::Read);
  source.address("scales", plan.place(0, Part::Scales), Touch::Read);
  source.address("tensor_scale", plan.place(0, Part::TensorScale), Touch::Read);
  source.address("target", plan.place(1), Touch::Write);
  source.wide("row_bytes", launch_constant(row.data));
  source.wide("row_scale_bytes", launch_constant(row.scales));
  source.integer("rows", launch_constant(packed_rows(value)));
  source.integer("depth", launch_dim(value.size(-1)));
  source.integer("first_row", launch_dim({1, 0}));
  source.integer("slice_rows", launch_dim({1, 1}));

  std::string scale = "1";
  if (scheme.tensor_scale_type != TENON_TYPE_NONE) {
    scale = read_element(scheme.tensor_scale_type, "a.tensor_scale", "0");
  } else if (scheme.scale_type != TENON_TYPE_NONE && scheme.block == value.size(-1).factor) {
    scale = read_element(scheme.scale_type, "a.scales", "row");
  }
  define_read_fields(source, format_of(value).format);
  source.function("float", "row_scale", "long long row", text("return ", scale, ";"));
  return std::move(source.finish(divided_up(launch_dim({1, 1}), kStripRows)));
}

}  // namespace tenon::cuda
