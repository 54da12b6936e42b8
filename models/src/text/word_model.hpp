// A vocabulary's pieces, and how one word is spelled with them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

namespace tenon::models {

using Tokens = std::vector<int32_t>;
constexpr int32_t kNoToken = -1;

class WordModel {
 public:
  enum class Method { Bpe, Unigram, WordPiece };

  void reserve(size_t pieces, size_t merges);
  void add_piece(std::string_view piece, int32_t token);
  int32_t find(std::string_view piece) const;
  /// The lowest rank merges first, and the leftmost among equals. Returns false if one of the two
  /// pieces, or their join, is not in the vocabulary.
  bool add_merge(std::string_view left, std::string_view right, double rank);
  /// SentencePiece's score of a piece. Under BPE, any two pieces merge into it, and the piece of
  /// the best score is made first. Under Unigram, only pieces with a score are used.
  void add_score(std::string_view piece, double score);
  size_t merge_count() const { return merges_.size(); }

  /// Says which tokens a word must be spelled without, where it has another spelling.
  using Barred = std::function<bool(int32_t token)>;
  void encode(std::string_view word, Tokens& tokens, const Barred& barred = {}) const;

  Method method = Method::Bpe;
  bool whole_words_first = false;  // a word that is a piece needs no merges
  bool byte_fallback = false;      // an unknown character becomes pieces such as <0x0A>
  bool fuse_unknown = false;
  int32_t unknown = kNoToken;

  // Only for WordPiece.
  std::string start_mark;  // leads the first piece of a word
  std::string continuation_mark;
  size_t longest_word = 100;  // in characters; a longer one is unknown

 private:
  struct Merge {
    double rank;
    int32_t token;
  };
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  static bool allows(int32_t token, const Barred& barred) {
    return token != kNoToken && !(barred && barred(token));
  }
  void append_unknown(std::string_view character, Tokens& tokens) const;
  Tokens characters(std::string_view word, const Barred& barred) const;
  Tokens by_merges(std::string_view word, const Barred& barred) const;
  Tokens by_scores(std::string_view word, const Barred& barred) const;
  Tokens by_longest_pieces(std::string_view word, const Barred& barred) const;

  std::unordered_map<std::string, int32_t, Hash, std::equal_to<>> pieces_;
  std::unordered_map<uint64_t, Merge> merges_;
  std::unordered_map<int32_t, double> scores_;
  double least_score_ = 0;
  size_t longest_piece_ = 1;  // in bytes
};

}  // namespace tenon::models
