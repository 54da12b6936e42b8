// Safetensors: a length, a JSON header, and the tensors' bytes.
#include <cstring>
#include <set>

#include "files/json.hpp"
#include "files/weights.hpp"

namespace tenon::models {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLongestHeader = 100'000'000;  // the format's own limit

Weight read_weight(const MappedFile& file, uint64_t data_start, const std::string& name,
                   const Json& entry) {
  limits::kName.check(name.size(), file.name());
  limits::kRank.check(entry.at("shape").size(), file.name());
  Weight weight;
  weight.type_name = entry.at("dtype");
  weight.type = weight.type_name == "F32"    ? TENON_TYPE_F32
                : weight.type_name == "F16"  ? TENON_TYPE_F16
                : weight.type_name == "BF16" ? TENON_TYPE_BF16
                                             : TENON_TYPE_NONE;
  weight.shape = entry.at("shape").get<Shape>();
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  const int64_t element_bytes = weight.type == TENON_TYPE_F32 ? 4 : 2;
  if (begin > end || end > UINT64_MAX - data_start ||
      (weight.type != TENON_TYPE_NONE &&
       end - begin != stored_bytes(weight.shape, 1, element_bytes, file.name(), name))) {
    refuse(file.name(), "the offsets of the tensor ", name, " do not fit its shape");
  }
  weight.bytes = file.range(data_start + begin, end - begin, "the tensor " + name);
  weight.owner = file.owner();
  weight.mapping = file.owner().get();
  return weight;
}

void read_file(const fs::path& path, Weights& weights) {
  const MappedFile file(path);
  uint64_t length = 0;
  std::memcpy(&length, file.range(0, sizeof length, "its header").data(), sizeof length);
  if (length > kLongestHeader) {
    refuse(path, "is no safetensors file: its header would have ", length, " bytes");
  }
  const Json header = parse_json(file.range(sizeof length, length, "its header"), path);
  const size_t count = header.size() - header.count("__metadata__");
  limits::kTensors.check(count, path);
  limits::kFolderTensors.check(weights.size() + count, path);
  reading(path, [&] {
    for (const auto& entry : header.items()) {
      if (entry.key() != "__metadata__") {
        weights[entry.key()] =
            read_weight(file, sizeof length + length, entry.key(), entry.value());
      }
    }
  });
}

}  // namespace

Weights read_safetensors(const fs::path& folder) {
  const fs::path single = folder / "model.safetensors";
  const fs::path index = folder / "model.safetensors.index.json";
  Weights weights;
  if (fs::exists(fs::symlink_status(single))) {
    read_file(single, weights);
    return weights;
  }
  if (!fs::exists(index)) {
    refuse(folder, "has neither model.safetensors nor model.safetensors.index.json");
  }
  const Json places = read_json(index, {.bytes = limits::kIndexBytes});
  std::set<std::string> shards;
  reading(index, [&] {
    for (const Json& shard : places.at("weight_map")) {
      shards.insert(shard.get<std::string>());
    }
  });
  limits::kShards.check(shards.size(), index);
  for (const std::string& shard : shards) {
    if (fs::path(shard).filename() != shard || shard == ".." ||
        shard.find('\0') != std::string::npos) {
      refuse(index, "names the shard ", shard, ", which is outside its folder");
    }
    if (!fs::exists(folder / shard)) {
      refuse(folder / shard, "this shard is missing: download it");
    }
    read_file(folder / shard, weights);
  }
  return weights;
}

}  // namespace tenon::models
