// GGUF files, versions 2 and 3.
#pragma once

#include <optional>

#include "files/weights.hpp"

namespace tenon::models {

/// The types of a key that have names here.
enum GgufValueType : uint32_t {
  kU32 = 4,
  kI32 = 5,
  kF32 = 6,
  kBool = 7,
  kString = 8,
  kArray = 9,
  kU64 = 10,
  kI64 = 11
};

struct TensorType {
  uint32_t id;
  std::string name;
  int64_t block;
  int64_t block_bytes;
  TenonFormat format;
  TenonType type = TENON_TYPE_F32;
};

/// The type in which a file holds a tensor of this type and format.
const TensorType& tensor_type_of(TenonType type, TenonFormat format);
inline const TensorType& tensor_type_of(const Weight& weight) {
  return tensor_type_of(weight.type, weight.format);
}

class Gguf {
 public:
  /// Reads the header. If the file is a later shard, it reads the first instead.
  explicit Gguf(const std::filesystem::path& path);

  const std::string& name() const { return file_.name(); }
  /// The tensors of all shards.
  Weights weights() const;

  bool has(std::string_view key) const { return metadata_.contains(key); }
  /// Nothing, or an empty list, for an absent key. A value of another kind is refused.
  std::optional<double> number(std::string_view key) const;
  std::optional<std::string_view> string(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;
  /// Exact even where a double is not.
  std::vector<int64_t> integers(std::string_view key) const;
  std::vector<std::string_view> strings(std::string_view key) const;
  /// Each value as the file holds it, with its type.
  std::map<std::string, std::string> encoded_keys() const;

 private:
  /// A single value is a list of one.
  struct Entry {
    uint32_t type;
    uint64_t count;
    uint64_t start;
    std::string_view encoded{};
  };

  explicit Gguf(MappedFile file);
  static Gguf first_shard(const std::filesystem::path& path);
  std::filesystem::path shard_path(int64_t number) const;
  void add_weights(Weights& weights) const;

  MappedFile file_;
  std::map<std::string_view, Entry> metadata_;
  uint64_t tensor_count_ = 0;
  uint64_t tensors_start_ = 0;
};

}  // namespace tenon::models
