#include "chat/request.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <filesystem>
#include <iostream>

#include "console.hpp"
#include "text_file.hpp"

namespace tenon::host {
namespace {

OrderedJson parsed(const std::string& json, const std::string& name) {
  constexpr int kDeepest = 256;  // writing JSON out again recurses
  const auto shallow = [&](int depth, OrderedJson::parse_event_t, OrderedJson&) {
    return depth <= kDeepest ? true : throw std::runtime_error(name + " is nested too deeply");
  };
  try {
    return OrderedJson::parse(json, shallow);
  } catch (const OrderedJson::exception& error) {
    std::string cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));  // which may be of any length
    throw std::runtime_error(name + " is not JSON: " + cause.substr(cause.find(']') + 2));
  }
}

/// JSON, a constant as Python spells it, or else a string.
OrderedJson argument_value(const std::string& typed) {
  if (typed == "True" || typed == "False") {
    return typed == "True";
  }
  if (typed == "None") {
    return nullptr;
  }
  return OrderedJson::accept(typed) ? parsed(typed, "an argument") : OrderedJson(typed);
}

/// What is no number stays a string, which the engine refuses. JSON has no infinity.
OrderedJson bias_value(const std::string& typed) {
  char* end = nullptr;
  const double bias = std::strtod(typed.c_str(), &end);
  return typed.empty() || *end != '\0' ? OrderedJson(typed)
                                       : OrderedJson(std::clamp(bias, -DBL_MAX, DBL_MAX));
}

/// Each pair is NAME=VALUE. A member that is no object is left for the engine to refuse.
void add_pairs(OrderedJson& request, const char* key, const std::vector<std::string>& pairs,
               OrderedJson (*value_of)(const std::string&)) {
  for (const std::string& pair : pairs) {
    const size_t sign = pair.find('=');
    if (OrderedJson& members = request[key]; members.is_null() || members.is_object()) {
      members[pair.substr(0, sign)] = value_of(pair.substr(sign + 1));
    }
  }
}

void add_answer_options(OrderedJson& request, const AnswerOptions& chosen) {
  for (const auto& [name, number] : chosen.reals) {
    if (std::isnan(number)) {  // JSON would make it null, and so absent
      throw std::runtime_error(name + " must be a number");
    }
    request[name] = number;
  }
  for (const auto& [name, number] : chosen.counts) {
    request[name] = number;
  }
  for (const auto& [name, words] : chosen.texts) {
    request[name] = words;
  }
  if (chosen.seed) {
    request["seed"] = *chosen.seed;
  }
  if (!chosen.stops.empty()) {
    request["stop"] = chosen.stops;
  }
  if (const std::string& schema = chosen.schema; !schema.empty()) {
    const bool written_out =
        schema == "true" || schema.find('{') == schema.find_first_not_of(" \t\r\n");
    request["schema"] =
        written_out ? parsed(schema, "the schema") : parsed(read_text_file(schema), schema);
  }
  if (!chosen.grammar.empty()) {
    request["grammar"] = read_text_file(chosen.grammar);
  }
  add_pairs(request, "logit_bias", chosen.biases, bias_value);
  add_pairs(request, "arguments", chosen.arguments, argument_value);
}

/// Without the CRs of Windows, and the line break that editors put at the end.
std::string as_typed(const std::string& saved) {
  std::string typed;
  for (const char each : saved) {
    if (each == '\n' && typed.ends_with('\r')) {
      typed.pop_back();
    }
    typed += each;
  }
  typed.resize(typed.size() - (typed.ends_with('\n') ? 1 : 0));
  return typed;
}

std::string read_prompt_file(const std::string& path) {
  std::string prompt = as_typed(read_text_file(path));
  if (prompt.empty()) {
    throw std::runtime_error(path + " is empty");
  }
  return prompt;
}

bool names_standard_input(const Options& options) {
  const std::array files{options.prompt_file, options.chat, options.chat_template,
                         options.answer.schema, options.answer.grammar};
  return std::ranges::any_of(files, [](const std::string& file) {
    std::error_code absent;
    return std::filesystem::equivalent(file, "/dev/stdin", absent);
  });
}

std::string piped_input() {
  struct stat input{};
  if (fstat(STDIN_FILENO, &input) != 0 || S_ISCHR(input.st_mode) || S_ISDIR(input.st_mode)) {
    return "";
  }
  constexpr int kPatienceMilliseconds = 3000;
  if (pollfd waiting{STDIN_FILENO, POLLIN, 0}; poll(&waiting, 1, kPatienceMilliseconds) == 0) {
    notice(
        "waiting for standard input, to join it to the prompt. If there is none, add </dev/null");
  }
  return read_text(std::cin, "standard input");
}

}  // namespace

OrderedJson request_of(const Options& options, bool chats) {
  OrderedJson request = options.chat.empty() ? OrderedJson::object()
                                             : parsed(read_text_file(options.chat), options.chat);
  if (!request.is_object() || !request.value("messages", OrderedJson::array()).is_array()) {
    throw std::runtime_error(options.chat + " must be an object, with a list of \"messages\"");
  }
  add_answer_options(request, options.answer);
  if (!chats) {
    return request;
  }
  request.emplace("messages", OrderedJson::array());
  if (OrderedJson& messages = request["messages"]; !options.system.empty()) {
    messages.insert(messages.begin(), OrderedJson{{"role", "system"}, {"content", options.system}});
  }
  if (options.answer.special_tokens) {
    request["special_tokens"] = true;
  }
  return request;
}

std::optional<std::string> prompt_of(const Options& options) {
  if (!options.text && options.prompt_file.empty() && options.chat.empty()) {
    return std::nullopt;
  }
  std::optional<std::string> prompt = options.text;
  const auto join = [&](const std::string& more) {
    if (!more.empty()) {
      prompt = prompt && !prompt->empty() ? *prompt + "\n\n" + more : more;
    }
  };
  if (!options.prompt_file.empty()) {
    join(read_prompt_file(options.prompt_file));
  }
  if (!names_standard_input(options)) {
    join(as_typed(piped_input()));
  }
  return prompt;
}

void add_turn(OrderedJson& request, const std::string& turn) {
  if (request.contains("messages")) {
    request["messages"].push_back({{"role", "user"}, {"content", turn}});
  } else {
    request["text"] = turn;
  }
}

std::string serialized(const OrderedJson& request) {
  try {
    return request.dump();
  } catch (const OrderedJson::type_error&) {
    throw std::runtime_error("the text is not UTF-8: convert it, or save it as UTF-8");
  }
}

}  // namespace tenon::host
