// The tokenizer in a GGUF file's keys.
#include <algorithm>
#include <cmath>

#include "chat/sources.hpp"
#include "files/gguf.hpp"
#include "files/limits.hpp"
#include "text/gguf_roles.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {
namespace {

/// Llama 3 and Qwen cut text alike, but for the digits that a word may have.
std::string words_with_digits(std::string_view digits) {
  return text(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)", digits,
              R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
}

/// Mistral's later models also cut where the case changes.
std::string words_by_case() {
  constexpr std::string_view kLead = R"([^\r\n\p{L}\p{N}]?)";
  constexpr std::string_view kUpper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  constexpr std::string_view kLower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  return text(kLead, kUpper, "*", kLower, "+|", kLead, kUpper, "+", kLower, "*|",
              R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)");
}

void add_listed_merges(const Gguf& gguf, Tokenizer& t) {
  const std::vector<std::string_view> merges = gguf.strings("tokenizer.ggml.merges");
  t.bpe.reserve(t.bytes_of.size(), merges.size());
  double rank = 0;
  for (const std::string_view merge : merges) {
    if (const size_t space = merge.find(' ', 1); space != std::string_view::npos) {
      t.bpe.add_merge(merge.substr(0, space), merge.substr(space + 1), ++rank);
    }
  }
}

/// SentencePiece joins any two pieces that make a third, the one of the best score first.
void add_scored_merges(const Gguf& gguf, const std::vector<std::string_view>& pieces,
                       const std::vector<double>& kinds, Tokenizer& t) {
  const std::vector<double> scores = gguf.numbers("tokenizer.ggml.scores");
  if (scores.size() != pieces.size()) {
    refuse(t.file, "it has ", scores.size(), " scores for ", pieces.size(), " tokens");
  }
  uint64_t merges = 0;
  for (size_t id = 0; id < pieces.size(); ++id) {
    if (std::isnan(scores[id])) {
      refuse(t.file, "the score of the token ", id, " is NaN");
    }
    for (size_t cut = 1; kinds[id] == double{kNormal} && cut < pieces[id].size(); ++cut) {
      merges +=
          t.bpe.add_merge(pieces[id].substr(0, cut), pieces[id].substr(cut), -scores[id]) ? 1 : 0;
    }
    limits::kMerges.check(merges, t.file);
  }
  t.bpe.byte_fallback = true;
}

/// SentencePiece puts a space before each run of text between special tokens. A file that Tenon
/// wrote may name one of tokenizer.json's schemes, which add none to a text that starts with one.
void add_space_marks(const Gguf& gguf, Tokenizer& t) {
  const std::optional<std::string_view> scheme = gguf.string("tenon.prepend_scheme");
  if (scheme) {
    t.splitters.push_back(spacing(std::string(kSpaceMark), scheme == "first"));
  } else if (gguf.number("tokenizer.ggml.add_space_prefix").value_or(1) != 0) {
    t.normalizers.push_back(prepending(" "));
  }
  t.normalizers.push_back(replacing({" ", true, t.file}, std::string(kSpaceMark)));
}

/// Phi-3's special tokens take the white space after them, and only a file's name says so.
bool is_phi3(const Gguf& gguf) {
  std::string name(gguf.string("general.name").value_or(""));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
}

}  // namespace

bool add_byte_level_stages(std::string_view name, Tokenizer& t) {
  const auto split = [&](const std::string& pattern) {
    t.splitters.push_back(splitting({pattern, false, t.file}));
  };
  const bool llama3 = name == "llama-bpe" || name == "llama3" || name == "llama-v3";
  if (llama3 || name == "smaug-bpe") {
    split(words_with_digits("\\p{N}{1,3}"));
  } else if (name == "qwen2" || name == "deepseek-r1-qwen") {
    t.normalizers.emplace_back(
        [](std::string_view characters) { return normalize(characters, "NFC"); });
    split(words_with_digits("\\p{N}"));
  } else if (name == "tekken") {
    split(words_by_case());
  } else if (name == "smollm") {
    split("\\p{N}");
    split(kGpt2Words);
  } else if (name == "gpt-2") {
    split(kGpt2Words);
  } else {
    refuse(t.file, "tokenizer.ggml.pre: the pre-tokenizer \"", name,
           "\" is not supported; these are: gpt-2, llama-bpe, qwen2, smollm, tekken");
  }
  t.splitters.push_back(rewriting(spell_bytes));
  t.bpe.whole_words_first = llama3 || name == "tekken";
  return t.bpe.whole_words_first;
}

Tokenizer read_gguf_tokenizer(const std::filesystem::path& path) {
  const Gguf gguf(path);
  Tokenizer t;
  t.file = gguf.name();
  const std::string_view model = gguf.string("tokenizer.ggml.model").value_or("none");
  const std::vector<std::string_view> pieces = gguf.strings("tokenizer.ggml.tokens");
  if (model == "none" || model == "no_vocab" || pieces.empty()) {
    refuse(t.file, "it has no tokenizer, so it takes only token ids");
  }
  const bool byte_level = model == "gpt2";
  if (!byte_level && model != "llama") {
    refuse(t.file, "the tokenizer model \"", model, "\" is not supported; these are: gpt2, llama");
  }
  limits::kTokens.check(pieces.size(), t.file);
  for (const std::string_view piece : pieces) {
    limits::kToken.check(piece.size(), t.file);
  }
  std::vector<double> kinds = gguf.numbers("tokenizer.ggml.token_type");
  kinds.resize(pieces.size(), kNormal);
  t.bpe.reserve(pieces.size(), 0);
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    t.bpe.add_piece(pieces[id], id);
  }
  const TokenRoles roles = read_token_roles(gguf, t.bpe, pieces.size());
  for (const auto& [id, kind] : roles.kinds) {
    kinds[id] = kind;
  }
  const bool phi3 = is_phi3(gguf);
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    const auto is = [&](TokenKind kind) { return kinds[id] == static_cast<double>(kind); };
    t.bytes_of.push_back(is(kControl) || is(kUnknown) || is(kUnused) ? ""
                         : !byte_level      ? read_sentence_piece(pieces[id])
                         : is(kUserDefined) ? std::string(pieces[id])
                                            : read_spelled_bytes(pieces[id]));
    if (is(kControl) || is(kUserDefined) || is(kUnknown)) {
      const std::string piece(pieces[id]);
      const bool strips = phi3 && piece != "<unk>" && piece != "<s>" && piece != "<|endoftext|>";
      t.added.add({.content = piece, .id = id, .strips_right = strips});
    }
    t.bpe.unknown = is(kUnknown) ? id : t.bpe.unknown;
  }

  bool starts_texts = true;
  if (byte_level) {
    constexpr std::string_view kScheme = "tokenizer.ggml.metaspace.prepend_scheme";
    if (gguf.string(kScheme).value_or("never") != "never") {
      refuse(t.file, kScheme, " is not supported with byte-level tokens");
    }
    const bool is_gpt2 = gguf.string("general.architecture") == "gpt2";
    starts_texts = add_byte_level_stages(
        gguf.string("tokenizer.ggml.pre").value_or(is_gpt2 ? "gpt-2" : "default"), t);
    add_listed_merges(gguf, t);
  } else {
    add_scored_merges(gguf, pieces, kinds, t);
    add_space_marks(gguf, t);
  }

  if (roles.first != kNoToken) {
    t.first_token = pieces[roles.first];
    if (gguf.number("tokenizer.ggml.add_bos_token").value_or(starts_texts) != 0) {
      t.before = {roles.first};
    }
  }
  if (roles.last != kNoToken) {
    t.last_token = pieces[roles.last];
    if (gguf.number("tokenizer.ggml.add_eos_token").value_or(0) != 0) {
      t.after = {roles.last};
    }
  }
  t.ends = roles.ends;
  read_chat_keys(gguf, t);
  return t;
}

}  // namespace tenon::models
