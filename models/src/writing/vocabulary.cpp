// A folder's tokenizer, as GGUF's keys.
#include "chat/sources.hpp"
#include "text/gguf_roles.hpp"
#include "text/pre_tokenizers.hpp"
#include "text/tokenizer.hpp"
#include "text/tokenizer_files.hpp"
#include "writing/writing.hpp"

namespace tenon::models {
namespace {

namespace fs = std::filesystem;

/// It has each kind of word, number and space.
constexpr std::string_view kProbe =
    "It'S 1234567 o'clock;  camelCaseWord, HTTPServer/path\r\n\n\t  x=3.14159!!/ cafe\u0301 "
    "na\u00efve \u4f60\u597d \U0001F642 we'll  see ";

std::optional<Tokenizer> tokenizer_of(const Model& model) {
  const fs::path folder = model.path;
  return fs::exists(folder / "tokenizer.json") || fs::exists(folder / "tokenizer.model") ||
                 fs::exists(folder / "vocab.json")
             ? std::optional(Tokenizer::open(folder))
             : std::nullopt;
}

/// Each kind of character that a pre-tokenizer tells apart, after each other kind, and before it.
std::string all_kinds_of_places() {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"a",      "B",          "\u00e9", "\u00c9",      "\u0301", "\u4f60", "\u304b", "\uac00",
       "\u0e01", "\u0915",     "\u0628", "1",           "12345",  "\u00bd", "\u0663", " ",
       "    ",   "\t",         "\n",     "\r",          "\u00a0", "\u3000", "\u200d", "'s",
       "'LL",    ".",          "/",      "(",           "_",      "$",      "`",      "\u3002",
       "\u201c", "\U0001F642", "\x7f",   "<sentinel:1>"});
  std::string places;
  for (const std::string_view first : kKinds) {
    for (const std::string_view second : kKinds) {
      places.append(first).append(second).append(first).append("x");
    }
  }
  return places.append(kProbe);
}

/// A file only names its pre-tokenizer, so the one that cuts text alike is looked for.
std::optional<std::string_view> pre_tokenizer_of(const Tokenizer& source) {
  const std::string places = all_kinds_of_places();
  const Words words = source.words(source.normalized(places), true);
  for (const PreTokenizer& each : pre_tokenizers()) {
    Tokenizer known;
    each.add_stages(known);
    if (!each.has(PreTokenizer::kSpaceMarks) &&
        known.word_model.whole_words_first == source.word_model.whole_words_first &&
        known.words(known.normalized(places), true) == words) {
      return each.names[0];
    }
  }
  return std::nullopt;
}

struct Vocabulary {
  std::vector<std::string> pieces;
  std::vector<int32_t> kinds;
  std::vector<std::string> merges;
  std::vector<float> scores;  // SentencePiece joins the piece of the best score first

  Vocabulary(const Model& model, const TokenizerFiles& files, const Tokenizer& source)
      : kinds(model.vocabulary, kUnused) {
    const Json& json = files.description;
    while (std::ssize(pieces) < model.vocabulary) {
      pieces.push_back(text("[PAD", pieces.size(), "]"));
    }
    const auto set = [&](int64_t id, const std::string& piece, TokenKind kind) {
      if (id >= model.vocabulary) {
        refuse(source.file, "it has the token ", id, ", and the model only ", model.vocabulary,
               " rows");
      }
      pieces[id] = piece;
      kinds[id] = id == source.word_model.unknown ? kUnknown : kind;
    };
    for (const auto& entry : json.at("model").at("vocab").items()) {
      const std::string& piece = entry.key();
      const bool is_byte = source.word_model.byte_fallback && is_byte_piece(piece);
      set(entry.value(), piece, is_byte ? kByte : kNormal);
    }
    for (const Json& token : member(json, "added_tokens")) {
      set(token.at("id"), token.at("content"),
          member_or(token, "special", false) ? kControl : kUserDefined);
    }
    if (files.scores.empty()) {
      add_merges(json.at("model").at("merges"), source);
    } else {
      scores.assign(files.scores.begin(), files.scores.end());
      scores.resize(pieces.size());
    }
  }

  void add_merges(const Json& listed, const Tokenizer& source) {
    const auto least = -static_cast<float>(listed.size() + 1);
    scores.assign(pieces.size(), least);
    for (const Json& merge : listed) {
      std::string line = merge.is_string() ? merge.get<std::string>()
                                           : text(merge.at(0).get<std::string>(), " ",
                                                  merge.at(1).get<std::string>());
      if (line.starts_with("#version")) {
        continue;
      }
      merges.push_back(line);
      if (const int32_t id = source.word_model.find(line.erase(line.find(' ', 1), 1));
          id != kNoToken && scores[id] == least) {
        scores[id] = -static_cast<float>(merges.size());
      }
    }
  }
};

/// llama.cpp has one rule for the space before a text, so Tenon's own key names any other.
void add_space_rule(const Tokenizer& source, GgufKeys& keys) {
  const auto adds_space = [&](std::string_view characters, bool first) {
    std::string joined;
    for (const std::string& word : source.words(source.normalized(characters), first)) {
      joined += word;
    }
    return read_sentence_piece(joined) != characters;
  };
  keys.set_flag("tokenizer.ggml.add_space_prefix", adds_space("a", true));
  if (adds_space("a", true) && !adds_space(" a", true)) {
    keys.set("tenon.prepend_scheme", adds_space("a", false) ? "always" : "first");
  }
}

void add_special_tokens(const Tokenizer& source, const Vocabulary& vocabulary, GgufKeys& keys) {
  const auto id_of = [&](const std::string& content) {
    const Tokens tokens = source.encode(content, false);
    return tokens.size() == 1 ? tokens[0] : kNoToken;
  };
  const auto set = [&](std::string_view role, int32_t id) {
    if (id != kNoToken) {
      keys.set_count(text("tokenizer.ggml.", role, "_token_id"), id);
    }
  };
  std::set<int32_t> ends = source.ends;
  std::erase_if(ends, [&](int32_t id) { return id < 0 || id >= std::ssize(vocabulary.pieces); });
  int32_t last = source.after.empty() ? id_of(source.last_token) : source.after[0];
  last = last == kNoToken && !ends.empty() ? *ends.begin() : last;
  // Only two more have keys, which go to those that a reader would not find by their text.
  std::erase_if(ends,
                [&](int32_t id) { return id == last || is_known_end(vocabulary.pieces[id]); });
  set("bos", source.before.empty() ? id_of(source.first_token) : source.before[0]);
  set("eos", last);
  set("unknown", source.word_model.unknown);
  for (const std::string_view role : {"eot", "eom"}) {
    set(role, ends.empty() ? kNoToken : ends.extract(std::prev(ends.end())).value());
  }
  keys.set_flag("tokenizer.ggml.add_bos_token", !source.before.empty());
  keys.set_flag("tokenizer.ggml.add_eos_token", !source.after.empty());
  write_chat_keys(source, keys);
}

}  // namespace

void add_tokenizer(const Model& model, GgufKeys& keys) {
  const std::optional<Tokenizer> source = tokenizer_of(model);
  if (!source) {
    keys.set("tokenizer.ggml.model", "none");
    return;
  }
  if (source->word_model.method != WordModel::Method::Bpe) {
    refuse(source->file, "only a BPE tokenizer can be written to a GGUF file");
  }
  const TokenizerFiles files = read_tokenizer_files(source->file);
  const Vocabulary vocabulary =
      reading(source->file, [&] { return Vocabulary(model, files, *source); });
  keys.set_list("tokenizer.ggml.tokens", vocabulary.pieces);
  keys.set_list("tokenizer.ggml.token_type", vocabulary.kinds);
  if (source->word_model.byte_fallback || !files.scores.empty()) {
    keys.set("tokenizer.ggml.model", "llama");
    keys.set_list("tokenizer.ggml.scores", vocabulary.scores);
    add_space_rule(*source, keys);
    // No key says that special tokens take the space after them. Readers go by a model's name.
    if (std::ranges::any_of(member(files.description, "added_tokens"),
                            [](const Json& token) { return member_or(token, "rstrip", false); })) {
      keys.set("general.name", model.architecture);
    }
  } else if (const std::optional<std::string_view> name = pre_tokenizer_of(*source)) {
    keys.set("tokenizer.ggml.model", "gpt2");
    keys.set("tokenizer.ggml.pre", *name);
    keys.set_list("tokenizer.ggml.merges", vocabulary.merges);
  } else {
    refuse(source->file, "it cuts text in a way that GGUF has no name for");
  }
  add_special_tokens(*source, vocabulary, keys);
}

void require_same_tokenizer(const Model& model, const fs::path& file) {
  const std::optional<Tokenizer> source = tokenizer_of(model);
  if (!source) {
    return;
  }
  const Tokenizer read = read_gguf_tokenizer(file);
  if (read.encode(kProbe, true) != source->encode(kProbe, true)) {
    refuse(source->file,
           "GGUF's keys cannot describe this tokenizer: a file would give other tokens");
  }
  const TokenizerFiles files = read_tokenizer_files(source->file);
  for (const Json& token : member(files.description, "added_tokens")) {
    const std::string content = token.at("content");
    const std::string probe = text("a ", content, " a", content, "a");
    if (read.encode(probe, false) != source->encode(probe, false)) {
      refuse(source->file, "GGUF has no keys for the lstrip, rstrip or normalized of the token ",
             content, ": a file would give other tokens");
    }
  }
  for (const int32_t end : source->ends) {
    if (end >= 0 && end < model.vocabulary && !read.ends.contains(end)) {
      refuse(model.path, "GGUF has no key left for the token ", end,
             " of eos_token_id: a file would generate past it");
    }
  }
}

}  // namespace tenon::models
