// tokenizer.json, and what the files beside it say about chat and ends.
#include "chat/sources.hpp"
#include "files/config.hpp"
#include "text/bert_stages.hpp"
#include "text/tokenizer.hpp"
#include "text/tokenizer_files.hpp"

namespace tenon::models {
namespace {

namespace fs = std::filesystem;

bool is_pair_of_texts(const Json& json) {
  return json.is_array() && json.size() == 2 && json[0].is_string() && json[1].is_string();
}

class Reader {
 public:
  explicit Reader(Tokenizer& tokenizer) : t_(tokenizer) {}

  void read(const TokenizerFiles& files) {
    const Json& json = files.description;
    const Json& model = json.at("model");
    read_normalizer(member(json, "normalizer"));
    read_splitter(member(json, "pre_tokenizer"));
    read_method(model, files.scores);
    read_pieces(model);
    read_template(member(json, "post_processor"));
    for (const Json& token : member(json, "added_tokens")) {
      read_added_token(token);
    }
    if (t_.word_model.method == WordModel::Method::Bpe) {
      read_merges(model.at("merges"));
    }
    if (!files.scores.empty()) {
      add_scores(model.at("vocab"), files.scores);
    }
  }

 private:
  [[noreturn]] void unsupported(std::string_view kind, std::string_view name) const {
    refuse(t_.file, "the ", kind, " \"", name, "\" is not supported");
  }

  Regex pattern_of(const Json& stage) const {
    const Json& pattern = stage.at("pattern");
    const bool literal = pattern.contains("String");
    return {required(pattern, literal ? "String" : "Regex"), literal, t_.file};
  }

  std::string inserted(std::string characters) const {
    limits::kInserted.check(characters.size(), t_.file);
    return characters;
  }

  /// The type of the next stage.
  std::string type_of(const Json& stage, const std::string& otherwise = "") {
    limits::kStages.check(stages_ += stage.is_null() ? 0 : 1, t_.file);
    return member_or(stage, "type", otherwise);
  }

  int32_t set_bytes(int64_t id, std::string bytes) {
    if (id < 0) {
      refuse(t_.file, "the token id ", id, " is negative");
    }
    limits::kTokens.check(id + 1, t_.file);
    t_.bytes_of.resize(std::max<size_t>(t_.bytes_of.size(), id + 1));
    t_.bytes_of[id] = std::move(bytes);
    return static_cast<int32_t>(id);
  }

  void read_added_token(const Json& token) {
    const std::string content = required(token, "content");
    limits::kToken.check(content.size(), t_.file);
    const bool special = member_or(token, "special", false);
    const bool normalized = member_or(token, "normalized", !special);
    if (member_or(token, "single_word", false)) {
      unsupported("setting", "single_word");
    }
    const std::string bytes = byte_level_ ? content : bytes_of_piece(content);
    const int32_t id = set_bytes(required<int64_t>(token, "id"), special ? "" : bytes);
    (normalized ? t_.added_normalized : t_.added)
        .add({normalized ? t_.normalized(content) : content, id, member_or(token, "lstrip", false),
              member_or(token, "rstrip", false), content});
  }

  void read_normalizer(const Json& stage) {
    const auto type = type_of(stage);
    if (type == "Sequence") {
      for (const Json& inner : stage.at("normalizers")) {
        read_normalizer(inner);
      }
    } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      t_.normalizers.push_back(normalizing(type));
    } else if (type == "Lowercase") {
      t_.normalizers.emplace_back(lowercased);
    } else if (type == "BertNormalizer") {
      const bool lowers = member_or(stage, "lowercase", true);
      BertNormalizer{.cleans = member_or(stage, "clean_text", true),
                     .spaces_han = member_or(stage, "handle_chinese_chars", true),
                     .strips_accents = member_or(stage, "strip_accents", lowers),
                     .lowers = lowers}
          .add_stages(t_);
    } else if (type == "Prepend") {
      t_.normalizers.push_back(prepending(inserted(required(stage, "prepend"))));
    } else if (type == "Replace") {
      t_.normalizers.push_back(replacing(pattern_of(stage), inserted(required(stage, "content"))));
    } else if (!stage.is_null()) {
      unsupported("normalizer", type);
    }
  }

  Keep keep_of(const std::string& behavior) const {
    constexpr std::array<std::string_view, 5> kNames{"Isolated", "Removed", "MergedWithPrevious",
                                                     "MergedWithNext", "Contiguous"};
    const auto* found = std::ranges::find(kNames, behavior);
    if (found == kNames.end()) {
      unsupported("behavior", behavior);
    }
    return static_cast<Keep>(found - kNames.begin());
  }

  void read_metaspace(const Json& stage) {
    const std::string mark = inserted(member_or(stage, "replacement", std::string(kSpaceMark)));
    const auto scheme = member_or<std::string>(stage, "prepend_scheme", "always");
    t_.splitters.push_back(rewriting(replacing({" ", true, t_.file}, mark)));
    if (scheme != "never" && member_or(stage, "add_prefix_space", true)) {
      t_.splitters.push_back(spacing(mark, scheme == "first"));
    }
    if (member_or(stage, "split", true)) {
      t_.splitters.push_back(splitting({mark, true, t_.file}, Keep::MergedWithNext));
    }
  }

  void read_splitter(const Json& stage) {
    const auto type = type_of(stage);
    if (type == "Sequence") {
      for (const Json& inner : stage.at("pretokenizers")) {
        read_splitter(inner);
      }
    } else if (type == "Split") {
      t_.splitters.push_back(splitting(pattern_of(stage), keep_of(required(stage, "behavior")),
                                       member_or(stage, "invert", false)));
    } else if (type == "Digits") {
      t_.splitters.push_back(splitting(
          {member_or(stage, "individual_digits", false) ? "\\p{N}" : "\\p{N}+", false, t_.file}));
    } else if (type == "Punctuation") {
      t_.splitters.push_back(
          splitting({kOnePunctuation, false, t_.file},
                    keep_of(member_or<std::string>(stage, "behavior", "Isolated"))));
    } else if (type == "BertPreTokenizer") {
      add_bert_splitters(t_);
    } else if (type == "Metaspace") {
      read_metaspace(stage);
    } else if (type == "ByteLevel") {
      if (member_or(stage, "add_prefix_space", true)) {
        t_.splitters.push_back(spacing(" ", false));
      }
      if (member_or(stage, "use_regex", true)) {
        t_.splitters.push_back(splitting({kGpt2Words, false, t_.file}));
      }
      t_.splitters.push_back(rewriting(spell_bytes));
      byte_level_ = true;
    } else if (!stage.is_null()) {
      unsupported("pre-tokenizer", type);
    }
  }

  /// Older files do not name the type of their model.
  void read_method(const Json& model, const std::vector<double>& scores) {
    const char* implied = model.contains("max_input_chars_per_word") ? "WordPiece"
                          : scores.empty()                           ? "BPE"
                                                                     : "Unigram";
    const auto type = member_or<std::string>(model, "type", implied);
    WordModel& word_model = t_.word_model;
    word_model.whole_words_first = member_or(model, "ignore_merges", false);
    word_model.byte_fallback = member_or(model, "byte_fallback", false);
    word_model.fuse_unknown = member_or(model, "fuse_unk", type == "Unigram");
    if (type == "WordPiece") {
      word_model.method = WordModel::Method::WordPiece;
      word_model.continuation_mark =
          inserted(member_or<std::string>(model, "continuing_subword_prefix", "##"));
      word_model.longest_word =
          member_or(model, "max_input_chars_per_word", word_model.longest_word);
    } else if (type == "Unigram") {
      word_model.method = WordModel::Method::Unigram;
      if (scores.empty()) {
        refuse(t_.file, "vocab: Unigram needs a list of pieces with their scores");
      }
    } else if (type == "BPE") {
      require_plain_bpe(model);
    } else {
      unsupported("tokenizer model", type);
    }
  }

  void require_plain_bpe(const Json& model) const {
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!member_or<std::string>(model, key, "").empty()) {
        unsupported("setting", key);
      }
    }
    if (member_or(model, "dropout", 0.0) != 0) {
      unsupported("setting", "dropout");
    }
  }

  std::string bytes_of_piece(const std::string& piece) const {
    if (t_.word_model.method == WordModel::Method::WordPiece) {
      const std::string& mark = t_.word_model.continuation_mark;
      return piece.starts_with(mark) ? piece.substr(mark.size()) : text(" ", piece);
    }
    return byte_level_ ? read_spelled_bytes(piece) : read_sentence_piece(piece);
  }

  void read_pieces(const Json& model) {
    WordModel& word_model = t_.word_model;
    word_model.reserve(model.at("vocab").size(), member(model, "merges").size());
    for (const auto& entry : model.at("vocab").items()) {
      const std::string& piece = entry.key();
      limits::kToken.check(piece.size(), t_.file);
      if (!entry.value().is_number()) {
        refuse(t_.file, "vocab: the id of \"", piece, "\" must be a number");
      }
      word_model.add_piece(piece, set_bytes(entry.value(), bytes_of_piece(piece)));
    }
    word_model.unknown =
        member_or(model, "unk_id", word_model.find(member_or<std::string>(model, "unk_token", "")));
    const bool needed = word_model.method == WordModel::Method::WordPiece;
    if (word_model.unknown < (needed ? 0 : kNoToken) ||
        word_model.unknown >= std::ssize(t_.bytes_of)) {
      refuse(t_.file, "its unknown token is not in the vocabulary");
    }
  }

  void add_scores(const Json& vocabulary, const std::vector<double>& scores) {
    for (const auto& entry : vocabulary.items()) {
      const auto id = entry.value().get<size_t>();
      if (!t_.bytes_of[id].empty() && !is_byte_piece(entry.key())) {
        t_.word_model.add_score(entry.key(), scores[id]);
        limits::kMerges.check(t_.word_model.merge_count(), t_.file);
      }
    }
  }

  void read_merges(const Json& merges) {
    WordModel& word_model = t_.word_model;
    double rank = 0;
    for (const Json& merge : merges) {
      // A merge is "left right", or a pair.
      if (!merge.is_string() && !is_pair_of_texts(merge)) {
        refuse(t_.file, "merges: ", merge.dump(), " is neither a text nor a pair of texts");
      }
      const std::string line = merge.is_string() ? merge.get<std::string>() : "";
      const size_t space = line.find(' ');
      const bool added =
          merge.is_string()
              ? space != std::string::npos &&
                    word_model.add_merge(line.substr(0, space), line.substr(space + 1), ++rank)
              : word_model.add_merge(merge.at(0).get<std::string>(), merge.at(1).get<std::string>(),
                                     ++rank);
      if (!added && !line.starts_with("#version")) {
        refuse(t_.file, "the merge ", merge.dump(),
               " does not join two pieces of the vocabulary into a third");
      }
    }
  }

  void read_template(const Json& stage) {
    const auto type = type_of(stage, "ByteLevel");
    if (type == "Sequence") {
      for (const Json& inner : stage.at("processors")) {
        read_template(inner);
      }
    } else if (type == "TemplateProcessing") {
      Tokens* side = &t_.before;
      for (const Json& part : stage.at("single")) {
        if (part.contains("Sequence")) {
          side = &t_.after;
          continue;
        }
        const std::string name = required(part.at("SpecialToken"), "id");
        std::ranges::copy(required<Tokens>(stage.at("special_tokens").at(name), "ids"),
                          std::back_inserter(*side));
        limits::kInserted.check(side->size(), t_.file);
      }
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      t_.before = {stage.at("cls").at(1).get<int32_t>()};
      t_.after = {stage.at("sep").at(1).get<int32_t>()};
    } else if (type != "ByteLevel") {
      unsupported("post-processor", type);
    }
  }

  Tokenizer& t_;
  bool byte_level_ = false;
  uint64_t stages_ = 0;
};

/// generation_config.json's eos_token_id replaces that of config.json, or of its text_config.
void read_ends(const fs::path& folder, Tokenizer& tokenizer) {
  if (const Tokens last = tokenizer.encode(tokenizer.last_token, false); last.size() == 1) {
    tokenizer.ends.insert(last[0]);
  }
  constexpr const char* kKey = "eos_token_id";
  for (const char* name : {"generation_config.json", "config.json"}) {
    const Config whole(read_json_if_present(folder / name), folder / name);
    const Config config = whole.is_set(kKey) ? whole : whole.inner("text_config");
    if (config.is_set(kKey)) {
      const Tokens ends =
          config[kKey].is_array() ? config.get<Tokens>(kKey) : Tokens{config.get<int32_t>(kKey)};
      tokenizer.ends.insert(ends.begin(), ends.end());
      return;
    }
  }
}

}  // namespace

Tokenizer read_folder_tokenizer(const fs::path& file) {
  const TokenizerFiles files = read_tokenizer_files(file);
  Tokenizer tokenizer;
  tokenizer.file = file;
  tokenizer.first_token = files.first_token;
  tokenizer.last_token = files.last_token;
  reading(file, [&] { Reader(tokenizer).read(files); });
  tokenizer.named_tokens = files.named_tokens;
  read_chat_files(file.parent_path(), tokenizer);
  read_ends(file.parent_path(), tokenizer);
  return tokenizer;
}

}  // namespace tenon::models
