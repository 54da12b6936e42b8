// From text to tokens.
#include <algorithm>

#include "error.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {
namespace {

/// Characters with the origin of each byte. Without origins, any token counts anywhere.
struct Passage {
  std::string_view characters;
  std::span<const Origin> origins;

  /// `inside` points into the characters.
  Passage part(std::string_view inside) const {
    return {inside, origins.empty()
                        ? origins
                        : origins.subspan(inside.data() - characters.data(), inside.size())};
  }
};

class Encoder {
 public:
  /// `markers` is null for text without origins.
  Encoder(const Tokenizer& tokenizer, const std::set<int32_t>* markers, Tokens& tokens)
      : tokenizer_(tokenizer), markers_(markers), tokens_(tokens) {}

  void encode(const Passage& whole) {
    const size_t valid = valid_bytes(whole.characters);
    require(valid == whole.characters.size(), "the text is not UTF-8, at byte ", valid);
    const auto each = [&](std::string_view part, int32_t token) {
      if (token == kNoToken) {
        encode_between_tokens(whole.part(part));
      } else {
        take(part, token);
      }
    };
    tokenizer_.added.split(whole.characters, each, admits_in(whole));
  }

 private:
  /// The least trusted origin that a token's bytes may have.
  Origin loosest_for(int32_t token) const {
    return tokenizer_.is_special(token) ? Origin::Template
           : markers_->contains(token)  ? Origin::Application
                                        : Origin::User;
  }

  AddedTokens::Admits admits_in(const Passage& passage) const {
    if (markers_ == nullptr) {
      return {};
    }
    return [this, passage](int32_t token, std::string_view place) {
      return std::ranges::max(passage.part(place).origins) <= loosest_for(token);
    };
  }

  void encode_between_tokens(const Passage& given) {
    std::string characters = tokenizer_.normalized(given.characters);
    std::vector<Origin> origins;
    Passage normalized{characters, given.origins};
    if (markers_ != nullptr && !tokenizer_.added_normalized.empty() &&
        characters != given.characters) {
      characters = normalized_by_runs(given, origins);
      normalized = {characters, origins};
    }
    tokenizer_.added_normalized.split(
        characters, [this](std::string_view part, int32_t token) { take(part, token); },
        admits_in(normalized));
  }

  /// Normalizes each run of one origin alone, so that its bytes keep that origin. A neutral
  /// character stands in for its neighbours, since some normalizers change the ends of a text.
  std::string normalized_by_runs(const Passage& given, std::vector<Origin>& origins) const {
    const std::string neutral = "|";
    const size_t lead = tokenizer_.normalized(neutral).size();
    std::string whole;
    for (size_t start = 0, end = 0; start < given.origins.size(); start = end) {
      const Origin origin = given.origins[start];
      while (end < given.origins.size() && given.origins[end] == origin) {
        ++end;
      }
      const bool is_last = end == given.origins.size();
      std::string run = start > 0 ? neutral : "";
      run.append(given.characters.substr(start, end - start)).append(is_last ? "" : neutral);
      run = tokenizer_.normalized(run);
      run.erase(0, start > 0 ? lead : 0);
      run.resize(run.size() - (!is_last && run.ends_with(neutral) ? neutral.size() : 0));
      if (valid_bytes(run) != run.size()) {
        refuse(tokenizer_.file, "its normalizers do not keep the parts of a chat apart");
      }
      whole += run;
      origins.resize(whole.size(), origin);
    }
    return whole;
  }

  /// Where a special token or a marker counts, it was found whole. So no merge may make one.
  void take(std::string_view part, int32_t token) {
    if (token != kNoToken) {
      tokens_.push_back(token);
    } else {
      const auto is_reserved = [this](int32_t each) { return loosest_for(each) != Origin::User; };
      const WordModel::Barred barred = markers_ != nullptr ? is_reserved : WordModel::Barred();
      for (const std::string& word : tokenizer_.words(part, first_)) {
        tokenizer_.word_model.encode(word, tokens_, barred);
      }
    }
    first_ = false;
  }

  const Tokenizer& tokenizer_;
  const std::set<int32_t>* markers_;
  Tokens& tokens_;
  bool first_ = true;
};

}  // namespace

Tokens Tokenizer::encode(std::string_view characters, bool add_special) const {
  Tokens tokens = add_special ? before : Tokens();
  Encoder(*this, nullptr, tokens).encode({characters, {}});
  if (add_special) {
    tokens.insert(tokens.end(), after.begin(), after.end());
  }
  return tokens;
}

Tokens Tokenizer::encode(std::string_view characters, std::span<const Origin> origins,
                         const std::set<int32_t>& markers) const {
  Tokens tokens;
  Encoder(*this, &markers, tokens).encode({characters, origins});
  return tokens;
}

}  // namespace tenon::models
