#include "text/tokenizer_files.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "chat/sources.hpp"
#include "files/config.hpp"
#include "model/model.hpp"
#include "text/added_list.hpp"
#include "text/sentence_piece_model.hpp"

namespace tenon::models {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSentencePieceFile = "tokenizer.model";

/// Most of transformers' classes take tokenizer.json as it is. These have settings of their own.
enum class TokenizerClass { Other, Llama, Gpt2, Qwen2 };

TokenizerClass class_of(const Config& model, const Config& settings) {
  auto name = settings.get_or("tokenizer_class", model.get_or<std::string>("tokenizer_class", ""));
  if (const auto family = family_in_folder(model.get_or<std::string>("model_type", ""), "");
      family && (name.empty() || family->overrides_tokenizer)) {
    name = family->tokenizer_class;
  }
  const auto is = [&](const std::string& known) { return name == known || name == known + "Fast"; };
  if (is("Qwen2Tokenizer") || is("Qwen3_5Tokenizer")) {
    return TokenizerClass::Qwen2;
  }
  if (is("GPT2Tokenizer")) {
    return TokenizerClass::Gpt2;
  }
  return is("LlamaTokenizer") ? TokenizerClass::Llama : TokenizerClass::Other;
}

/// The pre-tokenizer that spells bytes, or null.
Json* byte_level_in(Json& stage) {
  if (member(stage, "type") == "Sequence") {
    for (Json& inner : stage.at("pretokenizers")) {
      if (Json* found = byte_level_in(inner)) {
        return found;
      }
    }
  }
  return member(stage, "type") == "ByteLevel" ? &stage : nullptr;
}

void apply_llama_spaces(const Config& settings, bool adds_space, Json& description) {
  const char* scheme = settings.get_or("legacy", false) ? "always" : "first";
  description["normalizer"] = nullptr;
  description["pre_tokenizer"] = {
      {"type", "Metaspace"},
      {"prepend_scheme", settings.get_or("add_prefix_space", adds_space) ? scheme : "never"},
      {"split", false}};
}

/// Where a space is put before a text. A class does not change the kind of a vocabulary.
void apply_prefix_space(TokenizerClass kind, const Config& settings, Json& description) {
  Json* byte_level = byte_level_in(description["pre_tokenizer"]);
  if (byte_level != nullptr && (kind == TokenizerClass::Gpt2 || kind == TokenizerClass::Qwen2)) {
    (*byte_level)["add_prefix_space"] = settings.get_or("add_prefix_space", false);
  } else if (byte_level == nullptr && kind == TokenizerClass::Llama) {
    apply_llama_spaces(settings, true, description);
  }
}

/// In the order in which new ones get their ids.
Json special_tokens_of(const Json& settings) {
  Json all = Json::array();
  for (const char* key : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token",
                          "cls_token", "mask_token"}) {
    const Json& token = member(settings, key);
    if (!token.is_null() && !token.is_string() && !member(token, "content").is_string()) {
      throw WrongMember(text(key, " must be a token's text, and is ", token.dump()));
    }
    all.push_back(token);
  }
  for (const auto& entry : settings.items()) {
    if (entry.key().ends_with("_token") && entry.value().is_string()) {
      all.push_back(entry.value());
    }
  }
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
    std::ranges::copy(member(settings, key), std::back_inserter(all));
  }
  return all;
}

std::map<int64_t, Json> numbered_tokens(const Json& decoder) {
  std::map<int64_t, Json> by_id;
  for (const auto& entry : decoder.items()) {
    const std::string& digits = entry.key();
    int64_t id = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), id).ec != std::errc() ||
        !member(entry.value(), "content").is_string()) {
      throw WrongMember(text("added_tokens_decoder must map ids to tokens, and has ", digits));
    }
    by_id[id] = entry.value();
  }
  return by_id;
}

/// The older added_tokens.json maps texts to ids.
void add_named(const Json& ids, const Json& specials, AddedList& added) {
  std::map<int64_t, std::string> by_id;
  for (const auto& entry : ids.items()) {
    by_id[entry.value().get<int64_t>()] = entry.key();
  }
  std::set<std::string> special;
  for (const Json& token : specials) {
    special.insert(token.is_null() ? "" : content_of(token));
  }
  for (const auto& [id, content] : by_id) {
    if (!added.has(content)) {
      added.put({{"content", content}, {"special", special.contains(content)}});
    }
  }
}

void set_default_tokens(TokenizerClass kind, const AddedList& added, Json& settings) {
  const auto set = [&](const char* key, const char* content) {
    if (!settings.contains(key) && (added.has(content) || added.in_vocabulary(content))) {
      settings[key] = content;
    }
  };
  if (kind == TokenizerClass::Other) {
    return;
  }
  const bool llama = kind == TokenizerClass::Llama;
  set("unk_token", llama ? "<unk>" : "<|endoftext|>");
  set("eos_token", llama ? "</s>" : "<|endoftext|>");
  if (kind != TokenizerClass::Qwen2) {
    set("bos_token", llama ? "<s>" : "<|endoftext|>");
  }
}

/// Adds the tokens that a folder's other files list, and gives `files` the roles that they name.
void add_listed_tokens(const fs::path& settings_file, Json settings, TokenizerClass kind,
                       AddedList& added, TokenizerFiles& files) {
  // added_tokens_decoder replaces two older files.
  const bool older = !settings.contains("added_tokens_decoder");
  const fs::path map_file = settings_file.parent_path() / "special_tokens_map.json";
  if (older) {
    const Json map = read_json_if_present(map_file);
    reading(map_file, [&] { special_tokens_of(map); });
    settings.update(map);
  }
  set_default_tokens(kind, added, settings);
  reading(settings_file, [&] {
    const Json specials = special_tokens_of(settings);
    if (older) {
      const fs::path ids = settings_file.parent_path() / "added_tokens.json";
      reading(ids, [&] { add_named(read_json_if_present(ids), specials, added); });
    } else {
      for (auto& [id, token] : numbered_tokens(settings.at("added_tokens_decoder"))) {
        added.put(std::move(token));
      }
    }
    for (const Json& token : specials) {
      added.add_special(token);
    }
    const auto content = [&](const char* key) {
      return member(settings, key).is_null() ? "" : content_of(settings.at(key));
    };
    files.first_token = content("bos_token");
    files.last_token = content("eos_token");
    files.named_tokens = named_tokens_in(settings);
  });
}

/// Unigram lists its pieces, each with a score.
void separate_scores(TokenizerFiles& files) {
  Json& vocabulary = files.description.at("model").at("vocab");
  if (vocabulary.is_array()) {
    Json ids = Json::object();
    for (const Json& entry : vocabulary) {
      ids[entry.at(0).get<std::string>()] = files.scores.size();
      files.scores.push_back(entry.at(1).get<double>());
    }
    vocabulary = std::move(ids);
  }
}

TokenizerFiles read_json_files(const fs::path& file, const Json& settings, const Config& config) {
  TokenizerFiles files;
  files.description = read_json(file, {limits::kTokenizerBytes, limits::kTokenizerValues});
  const fs::path model_file = file.parent_path() / "config.json";
  const TokenizerClass kind = class_of({read_json_if_present(model_file), model_file}, config);
  AddedList added = reading(file, [&] {
    separate_scores(files);
    apply_prefix_space(kind, config, files.description);
    return AddedList(files.description);
  });
  add_listed_tokens(config.file(), settings, kind, added, files);
  return files;
}

/// A fine-tuned model may give a piece that was held in reserve another text.
void rename_pieces(const Config& config, SentencePieceModel& model) {
  std::set<std::string> known;
  for (const SentencePieceModel::Piece& piece : model.pieces) {
    known.insert(piece.text);
  }
  for (const auto& [id, token] : numbered_tokens(config["added_tokens_decoder"])) {
    const std::string content = content_of(token);
    if (id >= 0 && id < std::ssize(model.pieces) && !content.empty() &&
        known.insert(content).second) {
      model.pieces[id].text = content;
    }
  }
}

TokenizerFiles described(const SentencePieceModel& model, const fs::path& file) {
  TokenizerFiles files;
  Json& word_model = files.description["model"];
  word_model = {{"type", model.unigram ? "Unigram" : "BPE"},
                {"byte_fallback", model.byte_fallback},
                {"fuse_unk", true},
                {"merges", Json::array()}};
  for (const SentencePieceModel::Piece& piece : model.pieces) {
    if (!word_model["vocab"].emplace(piece.text, files.scores.size()).second) {
      refuse(file, "it has the piece \"", piece.text, "\" twice");
    }
    if (piece.kind == kUnknown) {
      word_model["unk_token"] = piece.text;
      word_model["unk_id"] = files.scores.size();
    }
    files.scores.push_back(piece.score);
  }
  return files;
}

/// add_bos_token and add_eos_token count only where there is no tokenizer.json.
Json post_processor_of(const Config& config, const TokenizerFiles& files, const AddedList& added) {
  Json stage{{"type", "TemplateProcessing"}};
  const auto add = [&](const char* key, const std::string& content) {
    if (config.get_or(key, false) && added.has(content)) {
      stage["single"].emplace_back()["SpecialToken"]["id"] = content;
      stage["special_tokens"][content]["ids"] = Json::array({added.id_of(content)});
    }
  };
  add("add_bos_token", files.first_token);
  stage["single"].emplace_back()["Sequence"]["id"] = "A";
  add("add_eos_token", files.last_token);
  return stage;
}

TokenizerFiles read_sentence_piece_files(const fs::path& file, Json settings,
                                         const Config& config) {
  SentencePieceModel model = SentencePieceModel::read(file);
  reading(config.file(), [&] { rename_pieces(config, model); });
  TokenizerFiles files = described(model, file);
  apply_llama_spaces(config, model.adds_space, files.description);
  AddedList added(files.description);
  for (const auto& [key, content] :
       {std::pair("bos_token", model.first_token), std::pair("eos_token", model.last_token)}) {
    if (added.in_vocabulary(content)) {
      settings.emplace(key, content);
    }
  }
  add_listed_tokens(config.file(), std::move(settings), TokenizerClass::Llama, added, files);
  for (const SentencePieceModel::Piece& piece : model.pieces) {
    if (piece.kind != kNormal && piece.kind != kByte && !added.has(piece.text)) {
      added.put({{"content", piece.text},
                 {"special", piece.kind != kUserDefined},
                 {"normalized", false}});
    }
  }
  files.description["post_processor"] = post_processor_of(config, files, added);
  return files;
}

}  // namespace

std::optional<fs::path> tokenizer_file_of(const fs::path& path) {
  const std::optional<fs::path> folder = folder_of(path);
  if (!folder) {
    return path.filename() == kSentencePieceFile ? std::optional(path) : std::nullopt;
  }
  if (path.extension() == ".json" && !path.stem().string().ends_with("config")) {
    return path;
  }
  const fs::path json = *folder / "tokenizer.json";
  const fs::path model = *folder / kSentencePieceFile;
  return !fs::exists(json) && fs::exists(model) ? model : json;
}

TokenizerFiles read_tokenizer_files(const fs::path& file) {
  const fs::path settings_file = file.parent_path() / "tokenizer_config.json";
  const Json settings = read_json_if_present(settings_file);
  const Config config(settings, settings_file);
  if (config.get_or("split_special_tokens", false)) {
    config.refuse("split_special_tokens", " is not supported");
  }
  return file.filename() == kSentencePieceFile ? read_sentence_piece_files(file, settings, config)
                                               : read_json_files(file, settings, config);
}

}  // namespace tenon::models
