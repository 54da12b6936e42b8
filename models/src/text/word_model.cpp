#include "text/word_model.hpp"

#include <algorithm>

namespace tenon::models {
namespace {

std::string byte_piece(char byte) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  const auto value = static_cast<uint8_t>(byte);
  return {'<', '0', 'x', kDigits[value / 16], kDigits[value % 16], '>'};
}

}  // namespace

void WordModel::reserve(size_t pieces, size_t merges) {
  pieces_.reserve(pieces);
  merges_.reserve(merges);
}

void WordModel::add_piece(std::string_view piece, int32_t token) {
  pieces_.emplace(piece, token);
  longest_piece_ = std::max(longest_piece_, piece.size());
}

int32_t WordModel::find(std::string_view piece) const {
  const auto found = pieces_.find(piece);
  return found == pieces_.end() ? kNoToken : found->second;
}

void WordModel::add_score(std::string_view piece, double score) {
  if (method == Method::Unigram) {
    scores_[find(piece)] = score;
    least_score_ = std::min(least_score_, score);
    return;
  }
  for (size_t cut = 1; cut < piece.size(); ++cut) {
    add_merge(piece.substr(0, cut), piece.substr(cut), -score);
  }
}

void WordModel::append_unknown(std::string_view character, Tokens& tokens) const {
  const auto token_of = [&](char byte) { return find(byte_piece(byte)); };
  if (byte_fallback && std::ranges::count(character, kNoToken, token_of) == 0) {
    std::ranges::transform(character, std::back_inserter(tokens), token_of);
  } else if (unknown != kNoToken &&
             !(fuse_unknown && !tokens.empty() && tokens.back() == unknown)) {
    tokens.push_back(unknown);
  }
}

void WordModel::encode(std::string_view word, Tokens& tokens, const Barred& barred) const {
  if (const int32_t whole = whole_words_first ? find(word) : kNoToken; allows(whole, barred)) {
    tokens.push_back(whole);
    return;
  }
  const Tokens more = method == Method::Bpe       ? by_merges(word, barred)
                      : method == Method::Unigram ? by_scores(word, barred)
                                                  : by_longest_pieces(word, barred);
  tokens.insert(tokens.end(), more.begin(), more.end());
}

}  // namespace tenon::models
