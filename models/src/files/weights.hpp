// The tensors of a model's files.
#pragma once

#include <map>

#include "files/mapped_file.hpp"
#include "tenon/tensor.hpp"

namespace tenon::models {

struct QuantizedMatrix;

struct Weight {
  TenonType type = TENON_TYPE_F32;  // NONE: a type that Tenon does not read
  TenonFormat format = 0;           // 0 unless quantized
  Shape shape;                      // row-major
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  std::string type_name;
  const Mapping* mapping = nullptr;  // of the file that has `bytes`; `owner` keeps it alive
  /// Set for a folder's quantized matrix, whose format is SCALED and whose `bytes` are its codes.
  std::shared_ptr<const QuantizedMatrix> quantized{};
  /// The file's bytes, where `bytes` were converted from them.
  std::string_view source{};
  /// The tensors whose rows this one joins. Then it has their type, and no bytes of its own.
  std::shared_ptr<const std::vector<Weight>> parts{};

  std::string_view in_file() const { return source.empty() ? bytes : source; }
  /// As in TenonConstant.
  std::string key() const;
  uint64_t file_bytes() const;
};

using Weights = std::map<std::string, Weight, std::less<>>;

std::string describe(const Shape& shape);

/// The bytes of a tensor that is stored in blocks. Refuses a shape that overflows.
uint64_t stored_bytes(const Shape& shape, int64_t block, int64_t block_bytes,
                      const std::string& file, std::string_view name);

/// Reads model.safetensors, or the shards that its index names.
Weights read_safetensors(const std::filesystem::path& folder);

}  // namespace tenon::models
