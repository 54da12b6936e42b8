#include "tenon/sdk/gpu/split_layout.hpp"

#include "tenon/sdk/formats/gguf.hpp"

namespace tenon::sdk::gpu {
namespace {

bool has_table(const Format& format) { return format.has_codebook() || has_pair_table(format); }

/// A codebook, or the levels of the two codes in each byte, 16 bits apart.
std::vector<int32_t> table_of(const Scheme& scheme, const Format& format) {
  if (!has_pair_table(format)) {
    return scheme.decoder.table;
  }
  std::vector<int32_t> pairs(256);
  for (int byte = 0; byte < 256; ++byte) {
    pairs[byte] = static_cast<uint8_t>(format.levels[byte % 16]) |
                  static_cast<uint8_t>(format.levels[byte / 16]) << 16;
  }
  return pairs;
}

struct Sizes {
  explicit Sizes(const Value& value)
      : format(*find_gguf(value.scheme->format)),
        blocks(value.at({}).count(value.rank() - 1) *
               divide_up(value.size(-1).factor, format.block)) {}

  const Format& format;
  int64_t blocks;
  int64_t wide = format.wide_bytes();
  int64_t rest = format.bytes - wide;
  int64_t table_start = round_up(blocks * format.bytes, has_table(format) ? 16 : 1);
};

}  // namespace

bool has_pair_table(const Format& format) {
  return format.has_levels() && !format.has_codebook() && format.levels != kTwiceE2M1 && !getenv("K_NOPAIR");
}

bool splits(const Value& value) {
  const bool gguf =
      value.scheme && value.scheme->format != TENON_FORMAT_SCALED && value.scheme->description(0);
  return gguf && value.scheme->block_bytes % 16 != 0 && value.rank() > 0 &&
         std::ranges::all_of(value.shape, &Dim::constant) &&
         value.strides == Value::dense(value.type, value.shape, value.scheme).strides;
}

Layout choose_split_layout(const Value& value) {
  if (!splits(value) || Sizes(value).blocks == 0) {
    return {};
  }
  const Sizes sizes(value);
  return {kSplitLayout, sizes.table_start + 4 * table_of(*value.scheme, sizes.format).size()};
}

std::vector<std::byte> split_blocks(const Value& value, const std::byte* blocks) {
  require(value.layout == kSplitLayout && splits(value), "the value cannot have the layout ",
          value.layout);
  const auto [format, count, wide, rest, table_start] = Sizes(value);
  std::vector<std::byte> split(choose_split_layout(value).bytes);
  for (int64_t block = 0; block < count; ++block, blocks += format.bytes) {
    std::copy_n(blocks + format.wide_start(), wide, &split[block * wide]);
    std::copy_n(blocks + format.rest_start(), rest, &split[count * wide + block * rest]);
  }
  const std::vector<int32_t> table = table_of(*value.scheme, format);
  std::ranges::copy(std::as_bytes(std::span(table)), split.begin() + table_start);
  return split;
}

void write_split_blocks(Queue& queue, const Value& value, const std::byte* blocks,
                        const Region& target) {
  require(blocks != nullptr, "the constant to be packed is NULL");
  const std::vector<std::byte> packed = split_blocks(value, blocks);
  target.require_room(packed.size());
  if (!packed.empty()) {
    queue.write(target, packed);
  }
}

SplitArrays split_arrays(Source& source, int32_t value) {
  const Sizes sizes(source.value(value));
  const auto array = [&](std::string_view name, int64_t start) {
    Place place = source.plan.place(value);
    place.offset += start;
    return source.address(text("v", value, name), place, Touch::Read);
  };
  const std::string rest = array("_rest", sizes.blocks * sizes.wide);
  return {array("", 0), rest,
          has_table(sizes.format) ? array("_table", sizes.table_start) : rest};
}

std::string block_byte(Source& source, int32_t value, const std::string& block,
                       const std::string& byte) {
  const auto within = [&](const std::string& array, int64_t bytes, int64_t start) {
    return text(array, " + (TN_CAST(tn_long, ", block, ") * ", bytes, " + TN_CAST(tn_long, ", byte,
                " - ", start, "))");
  };
  if (source.value(value).layout != kSplitLayout) {
    return within(address_of(source, value), source.value(value).scheme->block_bytes, 0);
  }
  const auto [format, count, wide, rest, table_start] = Sizes(source.value(value));
  const SplitArrays arrays = split_arrays(source, value);
  return text("(", byte, format.wide_start() > 0 ? " >= " : " < ",
              format.wide_start() > 0 ? rest : wide, " ? ",
              within(arrays.wide, wide, format.wide_start()), " : ",
              within(arrays.rest, rest, format.rest_start()), ")");
}

}  // namespace tenon::sdk::gpu
