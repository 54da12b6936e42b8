#include "plan/packing.hpp"

#include <algorithm>

#include "plan/templates.hpp"
#include "tenon/sdk/gpu/access.hpp"

namespace tenon::cuda {
namespace {

constexpr std::string_view kBlocks = "packed_blocks";
constexpr std::string_view kSuperblocks = "packed_superblocks";
constexpr std::string_view kScaled = "packed_scaled";

/// The layout of each is the number of its GGUF format.
constexpr std::array<PackedFormat, 8> kGgufFormats{{
    {TENON_FORMAT_Q4_0, "Q4_0", kBlocks, 1, 288, 4},
    {TENON_FORMAT_Q4_1, "Q4_1", kBlocks, 1, 320, 4},
    {TENON_FORMAT_Q5_0, "Q5_0", kBlocks, 1, 352, 4},
    {TENON_FORMAT_Q5_1, "Q5_1", kBlocks, 1, 384, 4},
    {TENON_FORMAT_Q8_0, "Q8_0", kBlocks, 1, 544, 2},
    {TENON_FORMAT_Q4_K, "Q4_K", kSuperblocks, 4, 1152, 4},
    {TENON_FORMAT_Q5_K, "Q5_K", kSuperblocks, 4, 1408, 4},
    {TENON_FORMAT_Q6_K, "Q6_K", kSuperblocks, 4, 1680, 4},
}};
constexpr PackedFormat kRowI8{256, "RowBytes<I8>", kScaled, 1, 512, 2};
constexpr PackedFormat kRowE4M3{257, "RowBytes<E4M3>", kScaled, 1, 512, 2};
constexpr PackedFormat kRowE5M2{258, "RowBytes<E5M2>", kScaled, 1, 512, 2};
constexpr PackedFormat kNvfp4{259, "NVFP4", kScaled, 1, 288, 4};

constexpr int64_t kMostPackedSize = int64_t{1} << 28;

const PackedFormat* scaled_format(const Scheme& scheme, int64_t depth) {
  if (scheme.value_type == TENON_TYPE_F4_E2M1) {
    return scheme.block == 16 && scheme.scale_type == TENON_TYPE_F8_E4M3 ? &kNvfp4 : nullptr;
  }
  const bool one_scale_a_row =
      scheme.scale_type == TENON_TYPE_NONE ||
      (scheme.block == depth && scheme.tensor_scale_type == TENON_TYPE_NONE);
  switch (one_scale_a_row ? scheme.value_type : TenonType{TENON_TYPE_NONE}) {
    case TENON_TYPE_I8:
      return &kRowI8;
    case TENON_TYPE_F8_E4M3:
      return &kRowE4M3;
    case TENON_TYPE_F8_E5M2:
      return &kRowE5M2;
    default:
      return nullptr;
  }
}

const PackedFormat* scheme_format(const Scheme& scheme, int64_t depth) {
  if (scheme.format == TENON_FORMAT_SCALED) {
    return scaled_format(scheme, depth);
  }
  const auto* found =
      std::ranges::find(kGgufFormats, uint64_t{scheme.format}, &PackedFormat::layout);
  return found != kGgufFormats.end() ? found : nullptr;
}

/// The format that suits a value's scheme and shape, if any.
const PackedFormat* find_format(const Value& value) {
  const auto in_range = [](Dim size) {
    return size.constant() && size.factor > 0 && size.factor < kMostPackedSize;
  };
  if (!value.scheme || value.rank() != 2 || !std::ranges::all_of(value.shape, in_range)) {
    return nullptr;
  }
  const int64_t depth = value.size(1).factor;
  const bool dense = value.stride(1) == Dim(1) && value.stride(0) == Dim(depth);
  return dense && depth % kStepDepth == 0 && depth % value.scheme->block == 0
             ? scheme_format(*value.scheme, depth)
             : nullptr;
}

bool multiplies_by(const Use& use) {
  const Node& node = use.request.nodes[0];
  return node.op == TENON_OP_MATMUL && node.inputs[1] == use.operand;
}

}  // namespace

const PackedFormat& format_of(const Value& value) {
  const PackedFormat* format = find_format(value);
  if (format == nullptr || format->layout != value.layout) {
    decline("the layout ", value.layout, " is unknown for this type and shape");
  }
  return *format;
}

std::string include_format(Source& source, const Value& value) {
  const PackedFormat& format = format_of(value);
  source.define("TN_PACKED", "1");
  source.include("packed");
  source.include(format.file);
  return std::string(format.name);
}

bool Target::reads_layout(const Value& value) const {
  const PackedFormat* format = find_format(value);
  return format != nullptr && format->layout == value.layout;
}

std::string Target::load_packed(Source& source, int32_t value, const Run& run,
                                const std::string& array) const {
  const Value& packed = source.value(value);
  return text("load_packed<", include_format(source, packed), ", ", run.width, ">(",
              address_of(source, value), ", ",
              source.integer(text("v", value, "_rows"), launch_dim(packed.size(0))), ", ",
              source.integer(text("v", value, "_depth"), launch_dim(packed.size(1))), ", ",
              run.at[0], ", ", run.at[1], ", ", array, ");\n");
}

Layout choose_layout(std::span<const Use> uses) {
  Value value = uses[0].request.values[uses[0].operand];
  const PackedFormat* format = find_format(value);
  const auto reads_whole = [&](const Use& use) {
    const Value& seen = use.request.values[use.operand];
    return seen.shape == value.shape && find_format(seen) == format &&
           !(multiplies_by(use) && use.request.precision == TENON_PRECISION_EXACT);
  };
  if (format == nullptr || !std::ranges::all_of(uses, reads_whole) ||
      std::ranges::none_of(uses, multiplies_by)) {
    return {};
  }
  value.layout = format->layout;
  const PlainRowBytes row = plain_row_bytes(value);
  const int64_t bytes = packed_bytes(value);
  // Row words and the padding of the last strip may add 3%.
  if (bytes * 100 > value.size(0).factor * (row.data + row.scales) * 103) {
    return {};
  }
  return {format->layout, static_cast<uint64_t>(bytes)};
}

int64_t packed_bytes(const Value& value) {
  const PackedFormat& format = format_of(value);
  const int64_t units = value.size(1).factor / kStepDepth / format.unit_steps;
  return divide_up(value.size(0).factor, kStripRows) *
         (units * format.unit_bytes + kStripRows * int64_t{sizeof(uint32_t)});
}

PlainRowBytes plain_row_bytes(const Value& value) {
  const Scheme& scheme = *value.scheme;
  const int64_t blocks = value.size(1).factor / scheme.block;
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
  source.integer("rows", launch_dim(value.size(0)));
  source.integer("depth", launch_dim(value.size(1)));
  source.integer("first_row", launch_dim({1, 0}));
  source.integer("slice_rows", launch_dim({1, 1}));

  std::string scale = "1";
  if (scheme.tensor_scale_type != TENON_TYPE_NONE) {
    scale = read_element(scheme.tensor_scale_type, "a.tensor_scale", "0");
  } else if (scheme.scale_type != TENON_TYPE_NONE && scheme.block == value.size(1).factor) {
    scale = read_element(scheme.scale_type, "a.scales", "row");
  }
  source.function("float", "row_scale", "long long row", text("return ", scale, ";"));
  return std::move(source.finish(divided_up(launch_dim({1, 1}), kStripRows)));
}

}  // namespace tenon::cuda
