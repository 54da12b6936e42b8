// The tokenizer in a GGUF file's keys.
#include <algorithm>
#include <cmath>

#include "chat/sources.hpp"
#include "files/gguf.hpp"
#include "files/limits.hpp"
#include "model/family.hpp"
#include "text/bert_stages.hpp"
#include "text/gguf_roles.hpp"
#include "text/pre_tokenizers.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {
namespace {

class GgufTokenizerReader {
 public:
  GgufTokenizerReader(const Gguf& gguf, Tokenizer& tokenizer)
      : gguf_(gguf),
        t_(tokenizer),
        model_(gguf.string("tokenizer.ggml.model").value_or("none")),
        pieces_(gguf.strings("tokenizer.ggml.tokens")) {}

  void read() {
    if (model_ == "none" || model_ == "no_vocab" || pieces_.empty()) {
      refuse(t_.file, "it has no tokenizer, so it takes only token ids");
    }
    limits::kTokens.check(pieces_.size(), t_.file);
    for (const std::string_view piece : pieces_) {
      limits::kToken.check(piece.size(), t_.file);
    }
    if (model_ == "gpt2" || model_ == "gemma4") {
      read_listed_bpe();
    } else if (model_ == "llama") {
      read_scored_bpe();
    } else if (model_ == "bert") {
      read_word_piece();
    } else {
      refuse(t_.file, "the tokenizer model \"", model_,
             "\" is not supported; these are: bert, gemma4, gpt2, llama");
    }
  }

 private:
  bool flag(std::string_view name, bool otherwise) const {
    return gguf_.number(text("tokenizer.ggml.", name)).value_or(otherwise) != 0;
  }

  void read_listed_bpe() {
    const PreTokenizer& named = named_pre_tokenizer();
    const bool byte_level = !named.has(PreTokenizer::kSpaceMarks);
    read_pieces(byte_level, named.mask);
    named.add_stages(t_);
    constexpr std::string_view kScheme = "tokenizer.ggml.metaspace.prepend_scheme";
    const std::string_view scheme = gguf_.string(kScheme).value_or("never");
    if (scheme == "first" && !byte_level) {
      t_.splitters.push_back(spacing(std::string(kSpaceMark), true));
    } else if (scheme != "never") {
      refuse(t_.file, kScheme, " \"", scheme, "\" is not supported with this pre-tokenizer");
    }
    add_listed_merges();
    // Gemma 4 needs its first token, though its early files say otherwise.
    const bool is_gemma4 = named.names[0] == "gemma4";
    set_roles(is_gemma4 || flag("add_bos_token", named.has(PreTokenizer::kFirstToken)),
              flag("add_eos_token", false));
  }

  void read_scored_bpe() {
    read_pieces(false);
    add_scores();
    add_space_marks();
    t_.word_model.byte_fallback = true;
    t_.word_model.fuse_unknown = true;
    set_roles(flag("add_bos_token", true), flag("add_eos_token", false));
  }

  void read_word_piece() {
    read_pieces(false);
    if (roles_.unknown == kNoToken) {
      refuse(t_.file, "tokenizer.ggml.unknown_token_id is missing, or names no token");
    }
    t_.word_model.method = WordModel::Method::WordPiece;
    t_.word_model.start_mark = kSpaceMark;
    t_.word_model.unknown = roles_.unknown;
    const bool lowers = flag("normalizer.lowercase", true);
    BertNormalizer{.strips_accents = flag("normalizer.strip_accents", lowers), .lowers = lowers}
        .add_stages(t_);
    add_bert_splitters(t_);
    set_roles(true, true);
  }

  const PreTokenizer& named_pre_tokenizer() const {
    constexpr std::string_view kKey = "tokenizer.ggml.pre";
    const auto family = family_in_gguf(gguf_.string("general.architecture").value_or(""));
    const std::string_view name =
        model_ == "gemma4" ? model_
                           : gguf_.string(kKey).value_or(family ? family->pre_tokenizer : "");
    if (name.empty()) {
      refuse(t_.file, kKey, " is missing, so how to cut text is unknown: convert the model again");
    }
    const PreTokenizer* found = find_pre_tokenizer(name);
    if (found == nullptr) {
      refuse(t_.file, kKey, ": the pre-tokenizer \"", name, "\" is not supported");
    }
    return *found;
  }

  /// Phi-3's special tokens take the white space after them, and only a file's name says so.
  bool is_phi3() const {
    std::string name(gguf_.string("general.name").value_or(""));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    return name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
  }

  void read_pieces(bool byte_level, std::string_view mask = "") {
    t_.word_model.reserve(pieces_.size(), 0);
    for (int32_t id = 0; id < std::ssize(pieces_); ++id) {
      t_.word_model.add_piece(pieces_[id], id);
    }
    roles_ = read_token_roles(gguf_, t_.word_model, pieces_.size());
    std::vector<double> kinds = gguf_.numbers("tokenizer.ggml.token_type");
    kinds.resize(pieces_.size(), kNormal);
    for (const auto& [id, kind] : roles_.kinds) {
      kinds[id] = kind;
    }
    const bool phi3 = is_phi3();
    for (int32_t id = 0; id < std::ssize(pieces_); ++id) {
      const std::string_view piece = pieces_[id];
      const auto is = [&](TokenKind kind) { return kinds[id] == static_cast<double>(kind); };
      t_.bytes_of.push_back(is(kControl) || is(kUnknown) || is(kUnused) ? ""
                            : !byte_level                               ? read_sentence_piece(piece)
                            : is(kUserDefined) ? std::string(piece)
                                               : read_spelled_bytes(piece));
      if (is(kControl) || is(kUserDefined) || is(kUnknown)) {
        const bool strips = phi3 && piece != "<unk>" && piece != "<s>" && piece != "<|endoftext|>";
        t_.added.add({.content = std::string(piece),
                      .id = id,
                      .strips_left = piece == mask,
                      .strips_right = strips});
      }
      t_.word_model.unknown = is(kUnknown) ? id : t_.word_model.unknown;
    }
  }

  void add_listed_merges() {
    const std::vector<std::string_view> merges = gguf_.strings("tokenizer.ggml.merges");
    t_.word_model.reserve(pieces_.size(), merges.size());
    double rank = 0;
    for (const std::string_view merge : merges) {
      if (const size_t space = merge.find(' ', 1); space != std::string_view::npos) {
        t_.word_model.add_merge(merge.substr(0, space), merge.substr(space + 1), ++rank);
      }
    }
  }

  void add_scores() {
    const std::vector<double> scores = gguf_.numbers("tokenizer.ggml.scores");
    if (scores.size() != pieces_.size()) {
      refuse(t_.file, "it has ", scores.size(), " scores for ", pieces_.size(), " tokens");
    }
    for (size_t id = 0; id < pieces_.size(); ++id) {
      if (std::isnan(scores[id])) {
        refuse(t_.file, "the score of the token ", id, " is NaN");
      }
      if (!t_.bytes_of[id].empty() && !is_byte_piece(pieces_[id])) {
        t_.word_model.add_score(pieces_[id], scores[id]);
        limits::kMerges.check(t_.word_model.merge_count(), t_.file);
      }
    }
  }

  /// SentencePiece puts a space before each run of text between special tokens. A file that Tenon
  /// wrote may name one of tokenizer.json's schemes, which add none to a text that starts with one.
  void add_space_marks() {
    if (const std::optional<std::string_view> scheme = gguf_.string("tenon.prepend_scheme")) {
      t_.splitters.push_back(spacing(std::string(kSpaceMark), scheme == "first"));
    } else if (flag("add_space_prefix", true)) {
      t_.normalizers.push_back(prepending(" "));
    }
    t_.normalizers.push_back(marking_spaces());
  }

  void set_roles(bool adds_first, bool adds_last) {
    if (roles_.first != kNoToken) {
      t_.first_token = pieces_[roles_.first];
      t_.before = adds_first ? Tokens{roles_.first} : Tokens();
    }
    if (roles_.last != kNoToken) {
      t_.last_token = pieces_[roles_.last];
      t_.after = adds_last ? Tokens{roles_.last} : Tokens();
    }
    t_.ends = roles_.ends;
  }

  const Gguf& gguf_;
  Tokenizer& t_;
  std::string_view model_;
  std::vector<std::string_view> pieces_;
  TokenRoles roles_;
};

}  // namespace

Tokenizer read_gguf_tokenizer(const std::filesystem::path& path) {
  const Gguf gguf(path);
  Tokenizer tokenizer;
  tokenizer.file = gguf.name();
  GgufTokenizerReader(gguf, tokenizer).read();
  read_chat_keys(gguf, tokenizer);
  return tokenizer;
}

}  // namespace tenon::models
