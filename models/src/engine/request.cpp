#include "engine/request.hpp"

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <cmath>

#include "engine/long_conversations.hpp"
#include "error.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kMostCopies = 1024;
constexpr std::array kPromptKeys{"messages", "text", "tokens"};
constexpr std::array kConversationKeys{"tools",     "tool_choice", "parallel_tool_calls",
                                       "arguments", "drop_turns",  "special_tokens"};
constexpr std::array kOtherKeys{"max_tokens", "top_k",      "seed",   "logit_bias",      "stop",
                                "logprobs",   "ignore_end", "schema", "regex",           "grammar",
                                "embed",      "repeatable", "copies", "max_total_tokens"};
constexpr std::array<std::pair<const char*, double SamplingSettings::*>, 6> kRealKeys{
    {{"temperature", &SamplingSettings::temperature},
     {"top_p", &SamplingSettings::top_p},
     {"min_p", &SamplingSettings::min_p},
     {"repetition_penalty", &SamplingSettings::repetition_penalty},
     {"presence_penalty", &SamplingSettings::presence_penalty},
     {"frequency_penalty", &SamplingSettings::frequency_penalty}}};

/// Null for a member that is absent or null.
const OrderedJson* given(const OrderedJson& request, const char* key) {
  const auto found = request.find(key);
  return found == request.end() || found->is_null() ? nullptr : &*found;
}

int64_t whole_number(const OrderedJson& value, std::string_view name, int64_t least, int64_t most) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  require(number == std::floor(number) && number >= static_cast<double>(least) &&
              number <= static_cast<double>(most),
          name, " must be a whole number from ", least, " to ", most);
  return static_cast<int64_t>(number);
}

bool flag_of(const OrderedJson& request, const char* key) {
  const OrderedJson* flag = given(request, key);
  require(flag == nullptr || flag->is_boolean(), key, " must be true or false");
  return flag != nullptr && flag->get<bool>();
}

void require_known_keys(const OrderedJson& request) {
  const auto is_given = [&](const char* key) { return given(request, key) != nullptr; };
  for (const auto& member : request.items()) {
    const auto is_it = [&](const char* key) { return member.key() == key; };
    require(std::ranges::any_of(kPromptKeys, is_it) || std::ranges::any_of(kOtherKeys, is_it) ||
                std::ranges::any_of(kConversationKeys, is_it) ||
                std::ranges::any_of(kRealKeys, is_it, [](const auto& each) { return each.first; }),
            "a request has no member \"", member.key(), "\"");
  }
  require(std::ranges::count_if(kPromptKeys, is_given) == 1,
          "a request needs exactly one of messages, text and tokens");
  for (const char* key : kConversationKeys) {
    require(is_given("messages") || !is_given(key), key, " needs messages and a chat template");
  }
}

Tokens plain_prompt(const OrderedJson& request, const EngineFacts& facts) {
  if (const OrderedJson* characters = given(request, "text")) {
    require(characters->is_string(), "text must be a string");
    return facts.tokenizer->encode(characters->get_ref<const std::string&>(), true);
  }
  require(request["tokens"].is_array(), "tokens must be a list of token ids");
  Tokens tokens;
  for (const OrderedJson& id : request["tokens"]) {
    tokens.push_back(static_cast<int32_t>(whole_number(id, "a token id", 0, facts.vocabulary - 1)));
  }
  return tokens;
}

SamplingSettings sampling_of(const OrderedJson& request, SamplingSettings settings) {
  for (const auto& [key, setting] : kRealKeys) {
    if (const OrderedJson* number = given(request, key)) {
      require(number->is_number(), key, " must be a number");
      settings.*setting = number->get<double>();
    }
  }
  if (const OrderedJson* top_k = given(request, "top_k")) {
    settings.top_k = std::min<int64_t>(whole_number(*top_k, "top_k", -1, UINT32_MAX), INT32_MAX);
  }
  const std::optional<std::string> fault = settings.fault();
  require(!fault, fault.value_or(""));
  return settings;
}

std::vector<std::pair<int32_t, float>> biases_of(const OrderedJson& object, int64_t vocabulary) {
  require(object.is_object(), "logit_bias must be an object from token ids to numbers");
  std::vector<std::pair<int32_t, float>> biases;
  for (const auto& member : object.items()) {
    const std::string& key = member.key();
    int32_t token = -1;
    const char* end = std::from_chars(key.data(), key.data() + key.size(), token).ptr;
    require(end == key.data() + key.size() && token >= 0 && token < vocabulary, "logit_bias: \"",
            key, "\" is no token id from 0 to ", vocabulary - 1);
    require(member.value().is_number(), "logit_bias: the bias of ", key, " must be a number");
    biases.emplace_back(token, std::clamp<double>(member.value(), -FLT_MAX, FLT_MAX));
  }
  return biases;
}

std::vector<std::string> stops_of(const OrderedJson& list) {
  std::vector<std::string> stops;
  // To iterate over a single string gives that string.
  for (const OrderedJson& stop : list) {
    require(!list.is_object() && stop.is_string() && !stop.get_ref<const std::string&>().empty(),
            "stop must be a string or a list of strings, and none may be empty");
    stops.push_back(stop);
  }
  return stops;
}

}  // namespace

Request::Request(const OrderedJson& json, const EngineFacts& facts)
    : is_conversation(given(json, "messages") != nullptr),
      sampling(sampling_of(json, facts.sampling)),
      ignores_end(flag_of(json, "ignore_end")) {
  require_known_keys(json);
  if (const OrderedJson* most = given(json, "max_tokens"); most != nullptr && *most != -1) {
    max_tokens = whole_number(*most, "max_tokens", -1, int64_t{1} << 53);
  }
  if (const OrderedJson* number = given(json, "seed")) {
    require(number->is_number_integer(), "seed must be a whole number of at most 64 bits");
    seed = number->get<uint64_t>();
  }
  is_repeatable = given(json, "repeatable") == nullptr || flag_of(json, "repeatable");
  if (const OrderedJson* count = given(json, "copies")) {
    copies = whole_number(*count, "copies", 1, kMostCopies);
  }
  if (const OrderedJson* object = given(json, "logit_bias")) {
    biases = biases_of(*object, facts.vocabulary);
  }
  if (const OrderedJson* list = given(json, "stop")) {
    stops = stops_of(*list);
  }
  if (const OrderedJson* count = given(json, "logprobs")) {
    logprobs = whole_number(*count, "logprobs", 0, facts.vocabulary);
  }
  if (const OrderedJson* kind = given(json, "embed")) {
    require(*kind == "last" || *kind == "mean", R"(embed must be "last" or "mean")");
    pooling = *kind == "last" ? TENON_POOL_LAST : TENON_POOL_MEAN;
  }

  if (!is_conversation) {
    prompt.tokens = plain_prompt(json, facts);
  } else if (flag_of(json, "drop_turns")) {
    std::tie(prompt, dropped_messages) =
        render_to_fit(*facts.tokenizer, json, facts.context_length, max_tokens);
  } else {
    prompt = render_chat(*facts.tokenizer, json);
  }
  require_prompt(prompt.tokens, facts);

  // The model never reads an answer's last token, so that needs no place in the context.
  max_total_tokens = facts.context_length + 1;
  if (const OrderedJson* most = given(json, "max_total_tokens")) {
    max_total_tokens =
        std::min(max_total_tokens, whole_number(*most, "max_total_tokens", 1, int64_t{1} << 53));
  }
  require(std::ssize(prompt.tokens) < max_total_tokens || max_tokens == 0 || pooling != 0,
          "the prompt has ", prompt.tokens.size(), " tokens, and the context holds ",
          max_total_tokens, " with the answer: shorten it, or set a greater context length");
}

void require_prompt(std::span<const int32_t> tokens, const EngineFacts& facts) {
  require(!tokens.empty(), "the prompt is empty");
  require(std::ssize(tokens) <= facts.context_length, "the prompt has ", tokens.size(),
          " tokens, and the context holds ", facts.context_length,
          ": shorten it, or set a greater context length");
  for (const int32_t token : tokens) {
    require(token >= 0 && token < facts.vocabulary, "the token id ", token,
            " is out of range: the vocabulary has ids from 0 to ", facts.vocabulary - 1);
  }
}

}  // namespace tenon::models
