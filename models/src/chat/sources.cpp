#include "chat/sources.hpp"

#include "files/mapped_file.hpp"
#include "tenon/sdk/utf8.hpp"

namespace tenon::models {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemplateKey = "tokenizer.chat_template";
/// GGUF's own keys name only some tokens, and may name one that a folder leaves unset.
constexpr std::string_view kTokenNamesKey = "tenon.special_token_names";
constexpr std::string_view kTokenTextsKey = "tenon.special_token_texts";

void add_template(const std::string& name, TemplateSource source, Tokenizer& tokenizer) {
  if (source.text.empty()) {
    return;
  }
  if (name == "default") {
    tokenizer.chat_template = source.text;
  }
  const std::string file = source.file;
  tokenizer.template_sources[name] = std::move(source);
  limits::kTemplates.check(tokenizer.template_sources.size(), file);
}

void read_template_file(const std::string& name, const fs::path& path, Tokenizer& tokenizer) {
  if (!fs::exists(path) || (fs::is_regular_file(path) && fs::is_empty(path))) {
    return;
  }
  const MappedFile file(path);
  limits::kString.check(file.bytes().size(), path);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::string source;
  try {
    source = sdk::as_utf8(file.bytes());
  } catch (const std::system_error&) {
    refuse(path, "it starts as UTF-16, and is not");
  }
  source.erase(0, source.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  add_template(name, {path, std::move(source)}, tokenizer);
}

/// The member is one template, a list of named ones, or an object with one for each name.
void read_template_member(const fs::path& path, Tokenizer& tokenizer) {
  const Json settings = read_json_if_present(path);
  const Json& templates = member(settings, "chat_template");
  reading(path, [&] {
    for (const auto& entry : templates.items()) {
      const Json& each = entry.value();
      const std::string name = templates.is_array()    ? each.at("name").get<std::string>()
                               : templates.is_object() ? entry.key()
                                                       : "default";
      const Json& source = templates.is_array() ? each.at("template") : each;
      if (!source.is_string()) {
        refuse(path, "chat_template must be a text or a list of named templates");
      }
      const std::string place = name == "default" ? "" : " " + name;
      add_template(name, {text(path.string(), ": chat_template", place), source}, tokenizer);
    }
  });
}

NamedTokens named_tokens_by_id(const Gguf& gguf, const Tokenizer& tokenizer) {
  constexpr std::pair<const char*, std::string_view> kRoles[] = {{"unk_token", "unknown"},
                                                                 {"sep_token", "seperator"},
                                                                 {"pad_token", "padding"},
                                                                 {"cls_token", "cls"},
                                                                 {"mask_token", "mask"}};
  NamedTokens named{{"bos_token", tokenizer.first_token}, {"eos_token", tokenizer.last_token}};
  for (const auto& [name, role] : kRoles) {
    const double id = gguf.number(text("tokenizer.ggml.", role, "_token_id")).value_or(kNoToken);
    if (id >= 0 && id < static_cast<double>(tokenizer.bytes_of.size())) {
      named[name] = tokenizer.spelling(static_cast<int32_t>(id));
    }
  }
  std::erase_if(named, [](const auto& each) { return each.second.empty(); });
  return named;
}

}  // namespace

NamedTokens named_tokens_in(const Json& settings) {
  NamedTokens named;
  const auto add = [&](const std::string& name, const Json& token) {
    const Json& content = token.is_object() ? member(token, "content") : token;
    if (content.is_string()) {
      named[name] = content;
    }
  };
  for (const auto& entry : settings.items()) {
    if (entry.key().ends_with("_token")) {
      add(entry.key(), entry.value());
    }
  }
  for (const char* key : {"model_specific_special_tokens", "extra_special_tokens"}) {
    if (const Json& more = member(settings, key); more.is_object()) {
      for (const auto& entry : more.items()) {
        add(entry.key(), entry.value());
      }
    }
  }
  return named;
}

void read_chat_files(const fs::path& folder, Tokenizer& tokenizer) {
  read_template_file("default", folder / "chat_template.jinja", tokenizer);
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder / "additional_chat_templates", absent)) {
    if (entry.path().extension() == ".jinja") {
      read_template_file(entry.path().stem(), entry.path(), tokenizer);
    }
  }
  for (const char* name : {"tokenizer_config.json", "chat_template.json"}) {
    if (tokenizer.template_sources.empty()) {
      read_template_member(folder / name, tokenizer);
    }
  }
}

void read_chat_keys(const Gguf& gguf, Tokenizer& tokenizer) {
  const auto read = [&](std::string_view name, const std::string& key) {
    const std::string source(gguf.string(key).value_or(""));
    add_template(std::string(name), {text(gguf.name(), ": ", key), source}, tokenizer);
  };
  read("default", std::string(kTemplateKey));
  read("tool_use", text(kTemplateKey, ".tool_use"));
  for (const std::string_view name : gguf.strings("tokenizer.chat_templates")) {
    read(name, text(kTemplateKey, ".", name));
  }

  if (!gguf.has(kTokenNamesKey)) {
    tokenizer.named_tokens = named_tokens_by_id(gguf, tokenizer);
    return;
  }
  const std::vector<std::string_view> names = gguf.strings(kTokenNamesKey);
  const std::vector<std::string_view> texts = gguf.strings(kTokenTextsKey);
  if (names.size() != texts.size()) {
    refuse(gguf.name(), kTokenNamesKey, " and ", kTokenTextsKey, " differ in length");
  }
  for (size_t i = 0; i < names.size(); ++i) {
    tokenizer.named_tokens.emplace(names[i], texts[i]);
  }
}

void write_chat_keys(const Tokenizer& tokenizer, GgufKeys& keys) {
  std::vector<std::string> others;
  for (const auto& [name, source] : tokenizer.template_sources) {
    if (name == "default") {
      keys.set(std::string(kTemplateKey), source.text);
    } else {
      keys.set(text(kTemplateKey, ".", name), source.text);
      others.push_back(name);
    }
  }
  if (!others.empty()) {
    keys.set_list("tokenizer.chat_templates", others);
  }

  std::vector<std::string> names;
  std::vector<std::string> texts;
  for (const auto& [name, content] : tokenizer.named_tokens) {
    names.push_back(name);
    texts.push_back(content);
  }
  if (!names.empty()) {
    keys.set_list(std::string(kTokenNamesKey), names);
    keys.set_list(std::string(kTokenTextsKey), texts);
  }
}

}  // namespace tenon::models
