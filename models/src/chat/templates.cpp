#include "chat/templates.hpp"

#include "chat/markers.hpp"
#include "chat/probes.hpp"
#include "files/limits.hpp"

namespace tenon::models {
namespace {

ChatTemplates::Parsed parse_template(const TemplateSource& source) {
  try {
    return {jinja::Template(source.file, source.text), ""};
  } catch (const jinja::Failure& failure) {
    return {std::nullopt, failure.what()};
  }
}

void learn_from(const jinja::Template& program, Tokenizer& tokenizer, std::set<int32_t>& markers) {
  for (const std::string_view literal : program.literals()) {
    add_markers(tokenizer, literal, markers);
  }
  const Probes probes(program, tokenizer.named_tokens);
  for (const jinja::Text* prompt : {&probes.reasoning, &probes.next_turn, &probes.tool_result}) {
    add_markers(tokenizer, *prompt, markers);
  }
  if (const int32_t end = probes.end_of_turn(tokenizer); end != kNoToken) {
    tokenizer.ends.insert(end);
  }
}

}  // namespace

std::string template_name(const Tokenizer& tokenizer, bool with_tools) {
  return with_tools && tokenizer.template_sources.contains("tool_use") ? "tool_use" : "default";
}

void prepare_chat(Tokenizer& tokenizer) {
  auto chat = std::make_shared<ChatTemplates>();
  for (const auto& [name, source] : tokenizer.template_sources) {
    if (name == "default" || name == "tool_use") {
      const ChatTemplates::Parsed& parsed = chat->by_name[name] = parse_template(source);
      if (parsed.program) {
        learn_from(*parsed.program, tokenizer, chat->markers);
      }
    }
  }
  for (const int32_t end : tokenizer.ends) {
    if (looks_like_marker(tokenizer.spelling(end))) {
      add_markers(tokenizer, tokenizer.spelling(end), chat->markers);
    }
  }
  tokenizer.chat = std::move(chat);
}

Tokenizer with_template(const Tokenizer& tokenizer, const TemplateSource& source) {
  require(!source.text.empty(), source.file, " is empty");
  require(source.text.size() <= limits::kString.most, source.file, " is past the limit of ",
          limits::kString.most, " bytes in a template");
  Tokenizer changed = tokenizer;
  changed.chat_template = source.text;
  changed.template_sources = {{"default", source}};
  prepare_chat(changed);
  const ChatTemplates::Parsed& parsed = changed.chat->by_name.at("default");
  require(parsed.program.has_value(), parsed.failure);
  return changed;
}

}  // namespace tenon::models
