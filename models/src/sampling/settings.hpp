// How tokens are picked, and what a model's files say about that.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tenon::models {

/// The defaults are for a model whose files say nothing. docs/generation.md has the meanings.
struct SamplingSettings {
  double temperature = 0;
  int64_t top_k = 40;
  double top_p = 0.95;
  double min_p = 0;
  double repetition_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;

  bool greedy() const { return temperature == 0 || top_k == 1 || top_p == 0; }
  bool penalizes() const {
    return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0;
  }
  /// Names the first setting that is out of its range.
  std::optional<std::string> fault() const;
  bool operator==(const SamplingSettings&) const = default;
};

class Config;
class Gguf;
class GgufKeys;

SamplingSettings read_sampling(const Config& generation);
SamplingSettings read_sampling(const Gguf& gguf);
void add_sampling(const SamplingSettings& settings, GgufKeys& keys);

}  // namespace tenon::models
