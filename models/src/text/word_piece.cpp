// WordPiece: the longest piece that fits, again and again. A word that gets stuck is unknown.
#include <algorithm>

#include "text/unicode.hpp"
#include "text/word_model.hpp"

namespace tenon::models {

Tokens WordModel::by_longest_pieces(std::string_view word, const Barred& barred) const {
  if (count_characters(word) > longest_word) {
    return {unknown};
  }
  Tokens tokens;
  while (!word.empty()) {
    const std::string& mark = tokens.empty() ? start_mark : continuation_mark;
    std::string piece = std::string(mark).append(word.substr(0, longest_piece_));
    while (piece.size() > mark.size() && !allows(find(piece), barred)) {
      piece.pop_back();
    }
    if (piece.size() == mark.size()) {
      return {unknown};
    }
    tokens.push_back(find(piece));
    word.remove_prefix(piece.size() - mark.size());
  }
  return tokens;
}

}  // namespace tenon::models
