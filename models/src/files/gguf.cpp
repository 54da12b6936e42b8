#include "files/gguf.hpp"

#include <algorithm>
#include <cstring>
#include <iomanip>

#include "files/limits.hpp"
#include "files/ternary.hpp"
#include "tenon/tenon.h"

namespace tenon::models {
namespace {

namespace fs = std::filesystem;

/// The bytes of each kind of value; 0 for strings and arrays.
constexpr std::array<uint64_t, 13> kValueBytes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
constexpr double kLargestCount = 1 << 20;

const std::vector<TensorType>& tensor_types() {
  static const std::vector<TensorType> kAll = [] {
    std::vector<TensorType> all{{0, "F32", 1, 4, 0},
                                {1, "F16", 1, 2, 0, TENON_TYPE_F16},
                                {30, "BF16", 1, 2, 0, TENON_TYPE_BF16},
                                {43, "F8_E4M3", 1, 1, 0, TENON_TYPE_F8_E4M3}};
    TenonFormatInfo info{};
    info.size = sizeof info;
    for (TenonFormat format = TENON_FORMAT_Q4_0; tenon_format_info(format, &info) == TENON_OK;
         ++format) {
      std::string name = info.name;
      std::ranges::transform(name, name.begin(),
                             [](char each) { return each >= 'a' ? each - 'a' + 'A' : each; });
      all.push_back({info.gguf_type, name, info.block, info.block_bytes, format});
    }
    all.push_back({kTernaryType, "TQ1_0", 256, kTernaryBlockBytes, TENON_FORMAT_TQ2_0});
    return all;
  }();
  return kAll;
}

/// GGUF's name for a type that Tenon does not read.
std::string unread_type(uint32_t id) {
  const std::map<uint32_t, std::string> names{
      {9, "Q8_1"},        {15, "Q8_K"},       {24, "I8"},        {25, "I16"},      {26, "I32"},
      {27, "I64"},        {28, "F64"},        {31, "Q4_0_4_4"},  {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"},
      {36, "IQ4_NL_4_4"}, {37, "IQ4_NL_4_8"}, {38, "IQ4_NL_8_8"}};
  return names.contains(id) ? names.at(id) : text(id);
}

struct Cursor {
  const MappedFile& file;
  uint64_t position;

  std::string_view take(uint64_t count) {
    const std::string_view bytes = file.range(position, count, "its header");
    position += count;
    limits::kGgufHeader.check(position, file.name());
    return bytes;
  }
  template <class Number>
  Number read() {
    Number number{};
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
  }
  std::string_view string(const Limit& limit = limits::kString) {
    const auto length = read<uint64_t>();
    limit.check(length, file.name());
    return take(length);
  }

  double number(uint32_t type) {
    switch (type) {
      case 1:
        return read<int8_t>();
      case 2:
        return read<uint16_t>();
      case 3:
        return read<int16_t>();
      case 4:
        return read<uint32_t>();
      case 5:
        return read<int32_t>();
      case 6:
        return read<float>();
      case kU64:
        return static_cast<double>(read<uint64_t>());
      case kI64:
        return static_cast<double>(read<int64_t>());
      case 12:
        return read<double>();
      default:
        return read<uint8_t>();
    }
  }
};

std::string shard_suffix(int64_t number, int64_t count) {
  return text("-", std::setfill('0'), std::setw(5), number + 1, "-of-", std::setw(5), count,
              ".gguf");
}

int64_t small_count(const Gguf& gguf, std::string_view key, double otherwise) {
  const double value = gguf.number(key).value_or(otherwise);
  if (!(value >= 0 && value <= kLargestCount)) {
    refuse(gguf.name(), key, " cannot be ", value);
  }
  return static_cast<int64_t>(value);
}

}  // namespace

const TensorType& tensor_type_of(TenonType type, TenonFormat format) {
  return *std::ranges::find_if(tensor_types(), [&](const TensorType& each) {
    return each.type == type && each.format == format;
  });
}

Gguf::Gguf(const fs::path& path) : Gguf(first_shard(path)) {}

Gguf Gguf::first_shard(const fs::path& path) {
  Gguf opened{MappedFile(path)};
  return small_count(opened, "split.no", 0) == 0 ? opened : Gguf(MappedFile(opened.shard_path(0)));
}

Gguf::Gguf(MappedFile file) : file_(std::move(file)) {
  if (!std::string_view("GGUF").starts_with(file_.bytes().substr(0, 4))) {
    refuse(name(), "is no GGUF file: a model is a .gguf file or a Hugging Face folder");
  }
  Cursor cursor{file_, 4};
  if (const auto version = cursor.read<uint32_t>(); version != 2 && version != 3) {
    refuse(name(), "GGUF version ", version, " is not supported: only little-endian 2 and 3 are");
  }
  tensor_count_ = cursor.read<uint64_t>();
  const auto entry_count = cursor.read<uint64_t>();
  limits::kTensors.check(tensor_count_, name());
  limits::kGgufKeys.check(entry_count, name());
  for (uint64_t i = 0; i < entry_count; ++i) {
    const std::string_view key = cursor.string(limits::kName);
    const uint64_t first = cursor.position;
    Entry entry{cursor.read<uint32_t>(), 1, 0};
    if (entry.type == kArray) {
      entry.type = cursor.read<uint32_t>();
      entry.count = cursor.read<uint64_t>();
      limits::kGgufList.check(entry.count, name());
    }
    if (entry.type >= kValueBytes.size() || entry.type == kArray) {
      refuse(name(), "the key ", key, " has the unsupported value type ", entry.type);
    }
    entry.start = cursor.position;
    cursor.take(entry.count * kValueBytes[entry.type]);
    for (uint64_t j = 0; entry.type == kString && j < entry.count; ++j) {
      cursor.string();
    }
    entry.encoded = file_.bytes().substr(first, cursor.position - first);
    metadata_[key] = entry;
  }
  tensors_start_ = cursor.position;
}

fs::path Gguf::shard_path(int64_t number) const {
  const int64_t count = small_count(*this, "split.count", 1);
  const std::string own = shard_suffix(small_count(*this, "split.no", 0), count);
  if (!name().ends_with(own)) {
    refuse(name(), "is one of ", count, " shards, so its name must end in ", own,
           ", and that of the first in ", shard_suffix(0, count));
  }
  std::string path = name().substr(0, name().size() - own.size()) + shard_suffix(number, count);
  if (!fs::exists(path)) {
    refuse(path, "this shard is missing: download it");
  }
  return path;
}

void Gguf::add_weights(Weights& weights) const {
  struct Listed {
    std::string name;
    Weight weight;
    uint64_t offset;
    uint64_t bytes;
  };
  limits::kTensors.check(weights.size() + tensor_count_, name());
  std::vector<Listed> listed;
  Cursor cursor{file_, tensors_start_};
  for (uint64_t i = 0; i < tensor_count_; ++i) {
    const std::string tensor(cursor.string(limits::kName));
    const auto rank = cursor.read<uint32_t>();
    limits::kRank.check(rank, name());
    Shape shape(rank);
    std::generate(shape.rbegin(), shape.rend(), [&] { return cursor.read<int64_t>(); });
    const auto id = cursor.read<uint32_t>();
    const auto type = std::ranges::find(tensor_types(), id, &TensorType::id);
    if (type == tensor_types().end()) {
      std::string known;
      for (const TensorType& each : tensor_types()) {
        known += text(known.empty() ? "" : ", ", each.name);
      }
      refuse(name(), "the tensor ", tensor, " has the GGUF type ", unread_type(id),
             ", which is not supported: use one of ", known);
    }
    // These come first: g++ 15 destroys a nested aggregate twice if a later initializer throws.
    const auto offset = cursor.read<uint64_t>();
    const uint64_t bytes = stored_bytes(shape, type->block, type->block_bytes, name(), tensor);
    listed.push_back(
        {tensor, {type->type, type->format, shape, {}, file_.owner(), type->name}, offset, bytes});
  }
  const uint64_t alignment = std::max<int64_t>(small_count(*this, "general.alignment", 32), 1);
  const uint64_t start = (cursor.position + alignment - 1) / alignment * alignment;
  for (Listed& each : listed) {
    each.weight.bytes = file_.range(start + std::min(each.offset, UINT64_MAX - start), each.bytes,
                                    "the tensor " + each.name);
    each.weight.mapping = file_.owner().get();
    if (each.weight.type_name == "TQ1_0") {
      widen_ternary(each.weight);
    }
    weights[each.name] = std::move(each.weight);
  }
}

Weights Gguf::weights() const {
  Weights all;
  add_weights(all);
  const int64_t shards = small_count(*this, "split.count", 1);
  limits::kShards.check(shards, name());
  for (int64_t shard = 1; shard < shards; ++shard) {
    Gguf(MappedFile(shard_path(shard))).add_weights(all);
  }
  return all;
}

std::vector<double> Gguf::numbers(std::string_view key) const {
  const auto found = metadata_.find(key);
  if (found == metadata_.end()) {
    return {};
  }
  if (found->second.type == kString) {
    refuse(name(), key, " must be a number");
  }
  Cursor cursor{file_, found->second.start};
  std::vector<double> values(found->second.count);
  std::ranges::generate(values, [&] { return cursor.number(found->second.type); });
  return values;
}

std::vector<int64_t> Gguf::integers(std::string_view key) const {
  std::vector<int64_t> values;
  const auto found = metadata_.find(key);
  if (found != metadata_.end() && (found->second.type == kU64 || found->second.type == kI64)) {
    Cursor cursor{file_, found->second.start};
    std::generate_n(std::back_inserter(values), found->second.count,
                    [&] { return cursor.read<int64_t>(); });
    return values;
  }
  for (const double value : numbers(key)) {
    if (!(std::abs(value) <= 0x1p53) || value != std::floor(value)) {
      refuse(name(), key, " must be whole numbers, and has ", value);
    }
    values.push_back(static_cast<int64_t>(value));
  }
  return values;
}

std::vector<std::string_view> Gguf::strings(std::string_view key) const {
  const auto found = metadata_.find(key);
  if (found == metadata_.end()) {
    return {};
  }
  if (found->second.type != kString) {
    refuse(name(), key, " must be a string");
  }
  Cursor cursor{file_, found->second.start};
  std::vector<std::string_view> values(found->second.count);
  std::ranges::generate(values, [&] { return cursor.string(); });
  return values;
}

std::map<std::string, std::string> Gguf::encoded_keys() const {
  std::map<std::string, std::string> all;
  for (const auto& [key, entry] : metadata_) {
    all.emplace(key, entry.encoded);
  }
  return all;
}

std::optional<double> Gguf::number(std::string_view key) const {
  const std::vector<double> values = numbers(key);
  if (std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) {
    refuse(name(), key, " differs from layer to layer, which is not supported");
  }
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

std::optional<std::string_view> Gguf::string(std::string_view key) const {
  const std::vector<std::string_view> values = strings(key);
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

}  // namespace tenon::models
