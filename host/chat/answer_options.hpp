// The options of `tenon run` that shape an answer. It is a header, because each file that includes
// the command line's library takes long to compile.
#pragma once

#include <CLI/CLI.hpp>

#include "commands/commands.hpp"

namespace tenon::host {

/// `--top-p` sets the member `top_p`.
template <class Value>
CLI::Option* add_member(CLI::App& app, std::map<std::string, Value>& members, std::string option,
                        const std::string& help) {
  std::string name = option.substr(option.rfind("--") + 2);
  std::ranges::replace(name, '-', '_');
  const auto set = [&members, name](const Value& value) { members[name] = value; };
  return app.add_option_function<Value>(std::move(option), set, help);
}

/// An unset variable of the shell gives an empty name, which must not turn the option off.
inline CLI::Option* add_file_option(CLI::App& app, const std::string& option, std::string& path,
                                    const std::string& form, const std::string& help) {
  return app.add_option(option, path, help)->type_name(form)->check([](const std::string& given) {
    return given.empty() ? "it is empty" : "";
  });
}

inline CLI::Option* add_pair_option(CLI::App& app, const std::string& option,
                                    std::vector<std::string>& pairs, const std::string& form,
                                    const std::string& help) {
  return app.add_option(option, pairs, help)
      ->type_name(form)
      ->allow_extra_args(false)
      ->check([form](const std::string& given) {
        return given.find('=') == std::string::npos ? "it must be " + form : "";
      });
}

inline void add_sampling_options(CLI::App& app, AnswerOptions& answer) {
  app.option_defaults()->group("Sampling (the defaults are the model's own)");
  const auto real = [&](const char* option, double least, double most, const char* help) {
    add_member(app, answer.reals, option, help)->check(CLI::Range(least, most).description(""));
  };
  real("--temperature", 0, 1e6, "0 picks the likeliest token");
  add_member(app, answer.counts, "--top-k", "Sample among so many tokens; 0 is all");
  real("--top-p", 0, 1, "And among this share of their probability");
  real("--min-p", 0, 1, "And among those with this share of the best one's");
  real("--repetition-penalty", 1e-6, 1e6, "Weaken each token that has come; 1 is off");
  real("--presence-penalty", -1e6, 1e6, "Subtract this once for a token of the answer");
  real("--frequency-penalty", -1e6, 1e6, "Subtract this for each time that it came");
  add_pair_option(app, "--logit-bias", answer.biases, "ID=BIAS", "Add to a token's logit");
  app.add_option("--seed", answer.seed, "Repeat an answer; by default each has a fresh seed");
}

inline void add_answer_options(CLI::App& app, AnswerOptions& answer) {
  add_pair_option(app, "--argument", answer.arguments, "NAME=VALUE",
                  "A variable for the chat template, such as enable_thinking=false");
  app.add_flag("--special-tokens", answer.special_tokens,
               "Let messages spell special tokens, which otherwise stay text");

  app.option_defaults()->group("The answer");
  add_member(app, answer.counts, "-n,--max-tokens", "The most tokens to generate")
      ->check(CLI::Range(-1, 1 << 28).description(""));
  app.add_option("--stop", answer.stops, "End before this text; may repeat")
      ->allow_extra_args(false);
  add_file_option(app, "--schema", answer.schema, "F.json|JSON", "Follow a JSON Schema");
  add_member(app, answer.texts, "--regex", "Follow a regular expression");
  add_file_option(app, "--grammar", answer.grammar, "F.gbnf", "Follow a grammar");
  add_member(app, answer.texts, "--tool-choice", "auto, none, required, or a tool's name");
  if (CLI::Option* json = app.get_option_no_throw("--json")) {
    add_member(app, answer.counts, "--logprobs", "Score each token, and so many alternatives")
        ->needs(json);
  }
  add_sampling_options(app, answer);
}

}  // namespace tenon::host
