// Byte-pair encoding: a word's characters merge, pair by pair, in the order of their ranks.
#include <queue>

#include "text/unicode.hpp"
#include "text/word_model.hpp"

namespace tenon::models {
namespace {

uint64_t pair_key(int32_t left, int32_t right) {
  return uint64_t{static_cast<uint32_t>(left)} << 32U | static_cast<uint32_t>(right);
}

}  // namespace

bool WordModel::add_merge(std::string_view left, std::string_view right, double rank) {
  const int32_t first = find(left);
  const int32_t second = first == kNoToken ? kNoToken : find(right);
  const int32_t joined = second == kNoToken ? kNoToken : find(std::string(left).append(right));
  if (joined != kNoToken) {
    merges_[pair_key(first, second)] = {rank, joined};
  }
  return joined != kNoToken;
}

Tokens WordModel::characters(std::string_view word, const Barred& barred) const {
  Tokens symbols;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, character_bytes(word[0]));
    word.remove_prefix(character.size());
    if (const int32_t token = find(character);
        token != kNoToken && !(barred && byte_fallback && barred(token))) {
      symbols.push_back(token);
    } else {
      append_unknown(character, symbols);
    }
  }
  return symbols;
}

Tokens WordModel::by_merges(std::string_view word, const Barred& barred) const {
  // A linked list of symbols, and a heap of the pairs that could merge: n log n for any word.
  Tokens symbols = characters(word, barred);
  const int64_t count = std::ssize(symbols);
  std::vector<int64_t> next(count);
  std::vector<int64_t> previous(count);
  const auto merge_at = [&](int64_t left) -> const Merge* {
    if (left < 0 || next[left] >= count) {
      return nullptr;
    }
    const auto found = merges_.find(pair_key(symbols[left], symbols[next[left]]));
    return found != merges_.end() && allows(found->second.token, barred) ? &found->second : nullptr;
  };
  using Pending = std::tuple<double, int64_t, const Merge*>;
  std::priority_queue<Pending, std::vector<Pending>, std::greater<>> pending;
  const auto offer = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) {
      pending.emplace(merge->rank, left, merge);
    }
  };
  for (int64_t i = 0; i < count; ++i) {
    next[i] = i + 1;
    previous[i] = i - 1;
    offer(i);
  }
  while (!pending.empty()) {
    const auto [rank, left, merge] = pending.top();
    pending.pop();
    if (merge_at(left) != merge) {
      continue;
    }
    symbols[left] = merge->token;
    symbols[next[left]] = kNoToken;
    next[left] = next[next[left]];
    if (next[left] < count) {
      previous[next[left]] = left;
    }
    offer(previous[left]);
    offer(left);
  }
  std::erase(symbols, kNoToken);
  return symbols;
}

}  // namespace tenon::models
