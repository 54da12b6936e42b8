#include "text/tokenizer_files.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "chat/sources.hpp"
#include "files/config.hpp"

namespace tenon::models {
namespace {

namespace fs = std::filesystem;

/// Most of transformers' classes take tokenizer.json as it is. These have settings of their own.
enum class TokenizerClass { Other, Llama, Gpt2, Qwen2 };

TokenizerClass class_of(const Config& model, const Config& settings) {
  const auto type = model.get_or<std::string>("model_type", "");
  const auto name =
      settings.get_or("tokenizer_class", model.get_or<std::string>("tokenizer_class", ""));
  const auto is = [&](const std::string& known) { return name == known || name == known + "Fast"; };
  if (type == "mistral") {
    return TokenizerClass::Other;
  }
  if (type == "qwen2" || is("Qwen2Tokenizer") || (type == "qwen3" && name.empty())) {
    return TokenizerClass::Qwen2;
  }
  if (is("GPT2Tokenizer") || (type == "gpt2" && name.empty())) {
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

/// Where a space is put before a text. A class does not change the kind of a vocabulary.
void apply_prefix_space(TokenizerClass kind, const Config& settings, Json& description) {
  Json* byte_level = byte_level_in(description["pre_tokenizer"]);
  if (byte_level != nullptr && (kind == TokenizerClass::Gpt2 || kind == TokenizerClass::Qwen2)) {
    (*byte_level)["add_prefix_space"] = settings.get_or("add_prefix_space", false);
  } else if (byte_level == nullptr && kind == TokenizerClass::Llama) {
    const char* scheme = settings.get_or("legacy", false) ? "always" : "first";
    description["normalizer"] = nullptr;
    description["pre_tokenizer"] = {
        {"type", "Metaspace"},
        {"prepend_scheme", settings.get_or("add_prefix_space", true) ? scheme : "never"},
        {"split", false}};
  }
}

/// A token is its text, or an object with its text and its flags.
std::string content_of(const Json& token) {
  return token.is_object() ? required(token, "content") : token.get<std::string>();
}

/// The description's added tokens, which grow by those of the other files.
class AddedList {
 public:
  explicit AddedList(Json& description)
      : vocabulary_(description.at("model").at("vocab")),
        tokens_(description["added_tokens"]),
        next_id_(std::ssize(vocabulary_)) {
    for (size_t place = 0; place < tokens_.size(); ++place) {
      places_[content_of(tokens_.at(place))] = place;
      next_id_ = std::max(next_id_, required<int64_t>(tokens_.at(place), "id") + 1);
    }
  }

  bool has(const std::string& content) const { return places_.contains(content); }
  bool in_vocabulary(const std::string& content) const { return vocabulary_.contains(content); }

  /// A token that is new takes the next id, whichever its file gives it.
  void put(Json token) {
    const std::string content = content_of(token);
    if (content.empty()) {
      return;
    }
    if (const auto known = places_.find(content); known != places_.end()) {
      token["id"] = tokens_.at(known->second).at("id");
      tokens_.at(known->second) = std::move(token);
      return;
    }
    token["id"] = in_vocabulary(content) ? vocabulary_.at(content) : Json(next_id_++);
    places_[content] = tokens_.size();
    tokens_.push_back(std::move(token));
  }

  void add_special(const Json& token) {
    if (!token.is_null() && !has(content_of(token))) {
      Json special = token.is_object() ? token : Json{{"content", token}};
      special["special"] = true;
      put(std::move(special));
    }
  }

 private:
  const Json& vocabulary_;
  Json& tokens_;
  int64_t next_id_;
  std::map<std::string, size_t> places_;
};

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

void add_numbered(const Json& decoder, AddedList& added) {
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
  for (auto& [id, token] : by_id) {
    added.put(std::move(token));
  }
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

}  // namespace

TokenizerFiles read_tokenizer_files(const fs::path& file) {
  const fs::path folder = file.parent_path();
  const fs::path settings_file = folder / "tokenizer_config.json";
  Json description = read_json(file, {limits::kTokenizerBytes, limits::kTokenizerValues});
  Json settings = read_json_if_present(settings_file);
  const Config config(settings, settings_file);
  if (config.get_or("split_special_tokens", false)) {
    config.refuse("split_special_tokens", " is not supported");
  }
  const TokenizerClass kind =
      class_of({read_json_if_present(folder / "config.json"), folder / "config.json"}, config);
  AddedList added = reading(file, [&] {
    apply_prefix_space(kind, config, description);
    return AddedList(description);
  });

  // added_tokens_decoder replaces two older files.
  const bool older = !config.has("added_tokens_decoder");
  const fs::path map_file = folder / "special_tokens_map.json";
  if (older) {
    const Json map = read_json_if_present(map_file);
    reading(map_file, [&] { special_tokens_of(map); });
    settings.update(map);
  }
  set_default_tokens(kind, added, settings);
  return reading(settings_file, [&] {
    const Json specials = special_tokens_of(settings);
    if (older) {
      const fs::path ids = folder / "added_tokens.json";
      reading(ids, [&] { add_named(read_json_if_present(ids), specials, added); });
    } else {
      add_numbered(config["added_tokens_decoder"], added);
    }
    for (const Json& token : specials) {
      added.add_special(token);
    }
    const auto content = [&](const char* key) {
      return member(settings, key).is_null() ? "" : content_of(settings.at(key));
    };
    return TokenizerFiles{std::move(description), content("bos_token"), content("eos_token"),
                          named_tokens_in(settings)};
  });
}

}  // namespace tenon::models
