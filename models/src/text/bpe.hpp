// Byte-pair encoding of one word.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

namespace tenon::models {

using Tokens = std::vector<int32_t>;
constexpr int32_t kNoToken = -1;

class Bpe {
 public:
  void reserve(size_t pieces, size_t merges);
  void add_piece(std::string_view piece, int32_t token);
  int32_t find(std::string_view piece) const;
  /// The lowest rank merges first, and the leftmost among equals. Returns false if one of the two
  /// pieces, or their join, is not in the vocabulary.
  bool add_merge(std::string_view left, std::string_view right, double rank);

  /// Says which tokens a word must be spelled without, where it has another spelling.
  using Barred = std::function<bool(int32_t token)>;
  void encode(std::string_view word, Tokens& tokens, const Barred& barred = {}) const;

  bool whole_words_first = false;  // a word that is a piece needs no merges
  bool byte_fallback = false;      // an unknown character becomes pieces such as <0x0A>
  bool fuse_unknown = false;
  int32_t unknown = kNoToken;

 private:
  struct Merge {
    double rank;
    int32_t token;
  };
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  Tokens characters(std::string_view word, const Barred& barred) const;

  std::unordered_map<std::string, int32_t, Hash, std::equal_to<>> pieces_;
  std::unordered_map<uint64_t, Merge> merges_;
};

}  // namespace tenon::models
