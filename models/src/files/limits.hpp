// What a model's files may hold at most, so that a damaged one costs little time and memory. Each
// is well above real models, and docs/safety.md lists them. They may be raised, and never lowered.
#pragma once

#include <cmath>
#include <optional>

#include "error.hpp"

namespace tenon::models {

struct Limit {
  uint64_t most;
  const char* what;

  void check(uint64_t count, const std::string& file) const {
    if (count > most) [[unlikely]] {
      refuse(file, "it is past the limit of ", most, " ", what);
    }
  }
};

namespace limits {

constexpr Limit kTensors{1 << 16, "tensors"};
/// A quantized folder has up to twelve for each expert of each layer.
constexpr Limit kFolderTensors{1 << 19, "tensors in a folder"};
constexpr Limit kRank{TENON_MAX_RANK, "axes in a tensor"};
constexpr Limit kName{1024, "bytes in the name of a tensor or a key"};
constexpr Limit kString{1 << 20, "bytes in a string"};
constexpr Limit kShards{1024, "shards"};
constexpr Limit kModulePatterns{4096, "patterns of modules in quantization_config"};
constexpr Limit kHeadSize{1 << 14, "values in a head"};

constexpr Limit kGgufHeader{64 << 20, "bytes in a header"};
constexpr Limit kGgufKeys{1 << 16, "keys"};
constexpr Limit kGgufList{1 << 22, "values in a list"};

constexpr Limit kJsonDepth{64, "levels of nested JSON"};
constexpr Limit kJsonBytes{16 << 20, "bytes of JSON"};
constexpr Limit kJsonValues{1 << 20, "values in its JSON"};
constexpr Limit kIndexBytes{64 << 20, "bytes of JSON"};
constexpr Limit kTokenizerBytes{64 << 20, "bytes of JSON"};
constexpr Limit kTokenizerValues{1 << 22, "values in its JSON"};
constexpr Limit kSentencePieceBytes{64 << 20, "bytes in a SentencePiece model"};
constexpr Limit kSentencePieceMemory{256 << 20, "bytes of memory for a SentencePiece model"};

constexpr Limit kTokens{1 << 21, "tokens"};
constexpr Limit kToken{1024, "bytes in a token"};
constexpr Limit kMerges{1 << 22, "merges"};
constexpr Limit kStages{32, "stages in a tokenizer"};
constexpr Limit kInserted{64, "bytes or tokens that a stage inserts"};
constexpr Limit kGrowth{64, "times that a tokenizer's stages lengthen a text"};
constexpr Limit kTemplates{16, "chat templates"};

constexpr Limit kOnnxFields{1 << 22, "fields"};
constexpr Limit kOnnxDepth{100, "levels of nested graphs or types"};

}  // namespace limits

constexpr int64_t kLargestSize = 1 << 28;

/// A size from a file's settings, which must be there and be plausible.
inline int64_t checked_size(std::optional<double> value, std::string_view key,
                            const std::string& file) {
  if (!value) {
    refuse(file, key, " is missing");
  }
  if (!(*value >= 1 && *value <= kLargestSize) || *value != std::floor(*value)) {
    refuse(file, key, " cannot be ", *value);
  }
  return static_cast<int64_t>(*value);
}

}  // namespace tenon::models
