// A tokenizer's chat templates, ready to run.
#pragma once

#include "jinja/template.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {

struct ChatTemplates {
  /// A template that does not parse is an error only for a chat.
  struct Parsed {
    std::optional<jinja::Template> program;
    std::string failure;
  };

  std::map<std::string, Parsed> by_name;
  std::set<int32_t> markers;  // of all of them
};

/// The name of the template for such a conversation, whether the tokenizer has it or not.
std::string template_name(const Tokenizer& tokenizer, bool with_tools);

/// Makes the tokenizer's `chat` of its sources, and adds the token that ends a turn to its `ends`.
void prepare_chat(Tokenizer& tokenizer);
/// A copy that has only this template, which must parse.
Tokenizer with_template(const Tokenizer& tokenizer, const TemplateSource& source);

}  // namespace tenon::models
