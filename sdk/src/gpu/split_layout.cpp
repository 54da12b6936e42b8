#include "tenon/sdk/gpu/split_layout.hpp"

#include <algorithm>
#include <cstring>

namespace tenon::sdk::gpu {
namespace {

/// The bytes of a block that are its wide part.
struct Cut {
  int64_t start = 0;
  int64_t bytes = 0;
  int64_t rest = 0;

  int64_t rest_start() const { return start == 0 ? bytes : 0; }
};

Cut cut_of(const Scheme& scheme) {
  const int64_t rest = scheme.block_bytes % 16;
  switch (scheme.format) {
    case TENON_FORMAT_Q4_0:
    case TENON_FORMAT_Q4_1:
    case TENON_FORMAT_Q5_0:
    case TENON_FORMAT_Q5_1:
    case TENON_FORMAT_Q8_0:
    case TENON_FORMAT_IQ4_NL:
      return {rest, scheme.block_bytes - rest, rest};
    case TENON_FORMAT_Q6_K:
      return {0, scheme.block_bytes - rest, rest};
    default:
      return {0, scheme.block_bytes, 0};
  }
}

int64_t block_count(const Value& value) {
  int64_t count = divide_up(value.size(-1).factor, value.scheme->block);
  for (int axis = 0; axis + 1 < value.rank(); ++axis) {
    count *= value.size(axis).factor;
  }
  return count;
}

std::string advanced(const std::string& address, const std::string& block, int64_t bytes) {
  return text("(", address, " + TN_CAST(tn_long, ", block, ") * ", bytes, ")");
}

}  // namespace

bool splits(const Value& value) {
  return value.scheme && cut_of(*value.scheme).rest != 0 &&
         value.scheme->scale_type == TENON_TYPE_NONE &&
         value.scheme->tensor_scale_type == TENON_TYPE_NONE && value.rank() > 0 &&
         std::ranges::all_of(value.shape, &Dim::constant) &&
         value.strides == Value::dense(value.type, value.shape, value.scheme).strides;
}

Layout choose_split_layout(const Value& value) {
  if (!splits(value) || block_count(value) == 0) {
    return {};
  }
  return {kSplitLayout, static_cast<uint64_t>(block_count(value) * value.scheme->block_bytes)};
}

std::vector<std::byte> split_blocks(const Value& value, const std::byte* blocks) {
  require(value.layout == kSplitLayout && splits(value), "the value cannot have the layout ",
          value.layout);
  const Cut cut = cut_of(*value.scheme);
  const int64_t count = block_count(value);
  std::vector<std::byte> split(count * value.scheme->block_bytes);
  for (int64_t block = 0; block < count; ++block, blocks += value.scheme->block_bytes) {
    std::memcpy(&split[block * cut.bytes], blocks + cut.start, cut.bytes);
    std::memcpy(&split[count * cut.bytes + block * cut.rest], blocks + cut.rest_start(), cut.rest);
  }
  return split;
}

BlockParts block_parts(Source& source, int32_t value, const std::string& block) {
  const Value& blocks = source.value(value);
  const Cut cut = cut_of(*blocks.scheme);
  const std::string address = address_of(source, value);
  if (blocks.layout != kSplitLayout) {
    const std::string start = advanced(address, block, blocks.scheme->block_bytes);
    return {text("(", start, " + ", cut.start, ")"), text("(", start, " + ", cut.rest_start(), ")"),
            blocks.alignment >= 16 && blocks.scheme->block_bytes % 16 == 0};
  }
  Place rest = source.plan.place(value);
  rest.offset += block_count(blocks) * cut.bytes;
  return {advanced(address, block, cut.bytes),
          advanced(source.address(text("v", value, "_rest"), rest, Touch::Read), block, cut.rest),
          true};
}

std::string block_byte(Source& source, int32_t value, const std::string& block,
                       const std::string& byte) {
  const Value& blocks = source.value(value);
  const std::string number = text("TN_CAST(tn_long, ", byte, ")");
  if (blocks.layout != kSplitLayout) {
    return text(advanced(address_of(source, value), block, blocks.scheme->block_bytes), " + ",
                number);
  }
  const Cut cut = cut_of(*blocks.scheme);
  const BlockParts parts = block_parts(source, value, block);
  const bool wide_first = cut.start == 0;
  const int64_t border = wide_first ? cut.bytes : cut.rest;
  return text("(", byte, " < ", border, " ? ", wide_first ? parts.wide : parts.rest, " + ", number,
              " : ", wide_first ? parts.rest : parts.wide, " + (", number, " - ", border, "))");
}

}  // namespace tenon::sdk::gpu
