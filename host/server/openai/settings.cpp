#include "server/openai/settings.hpp"

#include <algorithm>
#include <random>

namespace tenon::host {
namespace {

constexpr size_t kMostConstraintBytes = 256 << 10;
constexpr size_t kMostStops = 64;
constexpr size_t kMostStopBytes = 16 << 10;
constexpr std::array kConstraintKeys{"schema", "regex", "grammar"};

struct RealMember {
  const char* key;
  double least;
  double most;
};
constexpr RealMember kRealMembers[] = {{"temperature", 0, 2},
                                       {"top_p", 0, 1},
                                       {"min_p", 0, 1},
                                       {"presence_penalty", -2, 2},
                                       {"frequency_penalty", -2, 2},
                                       {"repetition_penalty", 0.01, 100}};

/// They tell OpenAI how to bill, route or keep a request.
constexpr std::array kMembersWithoutEffect{
    "user",  "metadata",         "service_tier",         "safety_identifier",
    "store", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"};

/// Other servers constrain an answer by these, and a client must not be left to think that we do.
constexpr std::array kForeignConstraints{"guided_json",    "guided_regex",       "guided_choice",
                                         "guided_grammar", "structured_outputs", "json_schema"};

void drop_constraints(Json& settings) {
  for (const char* key : kConstraintKeys) {
    settings.erase(key);
  }
}

void read_sampling(Members& body, Json& settings) {
  for (const auto& [key, least, most] : kRealMembers) {
    if (const std::optional<double> number = body.real(key, least, most)) {
      settings[key] = *number;
    }
  }
  if (const std::optional<int64_t> top_k = body.count("top_k", -1, INT32_MAX)) {
    settings["top_k"] = *top_k;
  }
  if (const Json* seed = body.find("seed")) {
    if (!seed->is_number_integer()) {
      body.refuse("seed", "must be a whole number of at most 64 bits");
    }
    settings["seed"] = *seed;
  }
  if (std::optional<Members> biases = body.object("logit_bias")) {
    settings["logit_bias"] = biases->whole();
  }
}

void read_ending(Members& body, Json& settings) {
  if (const Json* stops = body.find("stop")) {
    if (stops->size() > kMostStops) {
      body.refuse("stop", "is past the limit of " + std::to_string(kMostStops) + " strings");
    }
    body.require_within("stop", kMostStopBytes);
    settings["stop"] = *stops;
  }
  if (body.flag("ignore_eos").value_or(false)) {
    settings["ignore_end"] = true;
  }
  body.refuse_unless("min_tokens", 0, "for answers of a fixed length, use ignore_eos");
  body.refuse_unless("stop_token_ids", Json::array(), "use stop");
}

void read_grammar(Members& body, Json& settings) {
  for (const char* key : kForeignConstraints) {
    body.refuse_unless(key, nullptr, "use response_format, regex or grammar");
  }
  if (body.find("regex") != nullptr || body.find("grammar") != nullptr) {
    drop_constraints(settings);
  }
  for (const char* key : {"regex", "grammar"}) {
    body.require_within(key, kMostConstraintBytes);
    if (const std::optional<std::string> text = body.text(key)) {
      settings[key] = *text;
    }
  }
}

bool is_token_list(const Json& list) {
  return list.is_array() && !list.empty() && std::all_of(list.begin(), list.end(), [](auto& id) {
           return id.is_number_unsigned() && id.template get<uint64_t>() <= INT32_MAX;
         });
}

}  // namespace

Plan plan_generation(Members& body, const ServedModel& model,
                     std::initializer_list<const char*> limit_keys) {
  if (!model.generates) {
    throw ApiError(400, model.name + " is an encoder, and serves only /v1/embeddings");
  }
  Plan plan;
  plan.settings = model.defaults;
  for (const char* key : {"messages", "arguments", "special_tokens", "tool_choice"}) {
    plan.settings.erase(key);  // they are for conversations alone
  }
  // A seed that rounds alike each time needs runs of its own, which all other answers wait for.
  plan.settings["repeatable"] = false;
  for (const char* key : kMembersWithoutEffect) {
    body.find(key);
  }
  for (const char* key : limit_keys) {
    if (const std::optional<int64_t> most = body.count(key, -1, INT32_MAX)) {
      plan.settings["max_tokens"] = *most;
    }
  }
  plan.settings["max_total_tokens"] = model.context_length;
  read_sampling(body, plan.settings);
  read_ending(body, plan.settings);
  read_grammar(body, plan.settings);
  plan.streams = body.flag("stream").value_or(false);
  return plan;
}

void read_format(Members& body, std::optional<Members> format, Plan& plan) {
  Json& settings = plan.settings;
  const std::string type = format ? format->required_text("type") : "text";
  if (type == "text") {
    return;
  }
  if (type != "json_object" && type != "json_schema") {
    format->refuse("type", R"(must be "text", "json_object" or "json_schema")");
  }
  for (const char* key : {"regex", "grammar"}) {
    body.refuse_unless(key, nullptr, "the request has a JSON format already");
  }
  // The chat API has the schema one level further down.
  Members described = format->object("json_schema").value_or(*format);
  described.require_within("schema", kMostConstraintBytes);
  drop_constraints(settings);
  settings["schema"] = type == "json_object" && described.find("schema") == nullptr
                           ? Json{{"type", "object"}}
                           : described.required("schema");
  described.skip({"name"});
  if (!described.flag("strict").value_or(false)) {
    plan.loose_schemas.add_answer(described.path_of("schema"));
  }
}

void require_room_for_text(size_t bytes, const ServedModel& model) {
  constexpr size_t kMostBytesOfToken = 64;
  if (bytes > kMostBytesOfToken * model.context_length) {
    throw ApiError(400,
                   "the prompt has " + std::to_string(bytes) + " bytes, and the context holds " +
                       std::to_string(model.context_length) +
                       " tokens: shorten it, or set a greater context length",
                   "context_length_exceeded");
  }
}

std::vector<Json> read_prompts(Members& body, const ServedModel& model, const char* key,
                               size_t most) {
  const Json& given = body.required(key);
  const auto prompt_of = [&](const Json& each) {
    if (!each.is_string() && !is_token_list(each)) {
      body.refuse(key, "must be a string, a list of token ids, or a list of either");
    }
    require_room_for_text(each.is_string() ? each.get<std::string_view>().size() : 0, model);
    Json prompt = Json::object();
    prompt[each.is_string() ? "text" : "tokens"] = each;
    return prompt;
  };
  std::vector<Json> prompts;
  if (!given.is_array() || given.empty() || given[0].is_number()) {
    prompts.push_back(prompt_of(given));
    return prompts;
  }
  if (given.size() > most) {
    body.refuse(key, "is past the limit of " + std::to_string(most) + " entries");
  }
  std::transform(given.begin(), given.end(), std::back_inserter(prompts), prompt_of);
  return prompts;
}

std::string new_id(std::string prefix) {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyz";
  constexpr int kLength = 24;
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    std::seed_seq seeds{device(), device(), device(), device()};
    return std::mt19937_64(seeds);
  }();
  for (int i = 0; i < kLength; ++i) {
    prefix += kDigits[random() % kDigits.size()];
  }
  return prefix;
}

}  // namespace tenon::host
