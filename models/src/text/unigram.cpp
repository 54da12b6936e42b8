// Unigram: of all the ways to spell a word, the one whose pieces' scores have the highest sum.
#include <algorithm>
#include <cmath>

#include "text/unicode.hpp"
#include "text/word_model.hpp"

namespace tenon::models {

Tokens WordModel::by_scores(std::string_view word, const Barred& barred) const {
  constexpr double kUnknownPenalty = 10;
  // The best spelling of the bytes before each place, by its last piece.
  struct Spelling {
    double score = -HUGE_VAL;
    size_t start = 0;
    int32_t token = kNoToken;
  };
  std::vector<Spelling> best(word.size() + 1);
  best[0].score = 0;
  const auto offer = [&](size_t start, size_t end, int32_t token, double score) {
    if (best[start].score + score > best[end].score) {
      best[end] = {best[start].score + score, start, token};
    }
  };
  for (size_t start = 0; start < word.size(); start += character_bytes(word[start])) {
    for (size_t end = start; end < word.size() && end - start < longest_piece_;) {
      const bool is_character = end == start;
      end += character_bytes(word[end]);
      const auto scored = scores_.find(find(word.substr(start, end - start)));
      if (scored != scores_.end() && !(barred && barred(scored->first))) {
        offer(start, end, scored->first, scored->second);
      } else if (is_character) {
        offer(start, end, kNoToken, least_score_ - kUnknownPenalty);
      }
    }
  }

  std::vector<size_t> ends;
  for (size_t end = word.size(); end > 0; end = best[end].start) {
    ends.push_back(end);
  }
  std::ranges::reverse(ends);
  Tokens tokens;
  for (const size_t end : ends) {
    if (const Spelling& last = best[end]; last.token != kNoToken) {
      tokens.push_back(last.token);
    } else {
      append_unknown(word.substr(last.start, end - last.start), tokens);
    }
  }
  return tokens;
}

}  // namespace tenon::models
