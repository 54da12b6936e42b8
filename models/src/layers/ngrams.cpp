#include "layers/ngrams.hpp"

#include "error.hpp"

namespace tenon::models {
namespace {

void hash_token(const NgramHash& hash, const SequenceRun& run, int64_t number,
                std::span<int32_t> rows) {
  const auto token_at = [&](int64_t place) -> int64_t {
    if (place >= 0) {
      return run.tokens[place];
    }
    return -place <= run.position() ? run.earlier[run.position() + place] : hash.end_token;
  };
  const size_t heads = rows.size() / (hash.multipliers.size() - 1);
  uint64_t mixed = static_cast<uint64_t>(token_at(number)) * hash.multipliers[0];
  bool ended = false;
  for (int64_t back = 1; back < std::ssize(hash.multipliers); ++back) {
    ended = ended || token_at(number - back) == hash.end_token;
    mixed ^= static_cast<uint64_t>(ended ? hash.end_token : token_at(number - back)) *
             hash.multipliers[back];
    for (size_t head = (back - 1) * heads; head < back * heads; ++head) {
      rows[head] = static_cast<int32_t>(hash.first_rows[head] + mixed % hash.row_counts[head]);
    }
  }
}

}  // namespace

void NgramHash::require_fit(int64_t table_rows, const std::string& file) const {
  const size_t heads = first_rows.size();
  if (multipliers.size() < 2 || heads == 0 || heads % (multipliers.size() - 1) != 0 ||
      row_counts.size() != heads) {
    refuse(file, "its hash of n-grams has ", multipliers.size(), " multipliers, ", heads,
           " offsets and ", row_counts.size(), " sizes, which do not fit each other");
  }
  const int64_t most = std::min<int64_t>(table_rows, INT32_MAX);
  for (size_t head = 0; head < heads; ++head) {
    if (first_rows[head] < 0 || row_counts[head] < 1 ||
        row_counts[head] > most - first_rows[head]) {
      refuse(file, "head ", head, " of its hash of n-grams lies outside the ", most,
             " rows of their table");
    }
  }
}

Value ngram_rows(Decoder& d, const NgramHash& hash) {
  const int64_t heads = std::ssize(hash.first_rows);
  const auto fill = [hash, heads](const SequenceRun& run, std::span<int32_t> rows) {
    for (int64_t number = 0; number < std::ssize(run.tokens); ++number) {
      hash_token(hash, run, number, rows.subspan(number * heads, heads));
    }
  };
  return reshape(d.inputs.add(text("ngrams.", d.layer), {RunInput::Extent::EachToken, fill, heads}),
                 {-1, heads});
}

}  // namespace tenon::models
