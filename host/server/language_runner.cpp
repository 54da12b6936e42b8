// A language model, run by the engine.
#include <cmath>

#include "chat/request.hpp"
#include "console.hpp"
#include "hub/hub.hpp"
#include "server/runner.hpp"

namespace tenon::host {
namespace {

constexpr int64_t kServedContext = 8192;
constexpr uint32_t kSequencesOnGpu = 256;
constexpr uint32_t kSequencesElsewhere = 16;
constexpr int64_t kContextsInHostMemory = 2;

/// A request's constraint can fail as the answer goes on. The engine gives only the cause's text.
bool blames_constraint(std::string_view cause) {
  return cause.starts_with("the constraint") || cause.ends_with("its constraint");
}

Update owned(const TenonUpdate& given) {
  Update update{.tag = given.tag,
                .kind = given.kind,
                .reason = given.reason,
                .tool_name = given.tool_name,
                .call_id = given.call_id,
                .embedding = {given.embedding, given.embedding + given.embedding_count},
                .prompt_tokens = given.prompt_tokens,
                .cached_tokens = given.cached_tokens,
                .generated_tokens = given.generated_tokens};
  if (given.kind != TENON_UPDATE_END || given.reason == TENON_END_FAILED) {
    update.text = text_of(given);
    update.is_clients_fault = given.kind == TENON_UPDATE_END && blames_constraint(update.text);
  }
  if (given.kind == TENON_UPDATE_TOKEN && !std::isnan(given.token.log_probability)) {
    update.scores.push_back(given.token);
    update.scores.insert(update.scores.end(), given.alternatives,
                         given.alternatives + given.alternative_count);
  }
  return update;
}

/// A GPU's own memory is there for the cache. The host's is shared with other programs.
SessionOptions fitted_to(const Context& context, SessionOptions chosen,
                         const ServerOptions& options) {
  const bool discrete = context.device().info->device_class == TENON_CLASS_DISCRETE;
  const uint32_t usual = discrete ? kSequencesOnGpu : kSequencesElsewhere;
  chosen.sequence_count = options.sequences > 0 ? static_cast<uint32_t>(options.sequences) : usual;
  chosen.cache_tokens = options.cache_tokens;
  if (!discrete && options.cache_tokens == 0) {
    chosen.cache_tokens =
        std::min<int64_t>(kContextsInHostMemory * std::max(chosen.context_length, kServedContext),
                          chosen.sequence_count * chosen.context_length);
  }
  return chosen;
}

/// So that a faulty option stops the server's start, and not each of its requests.
void check_defaults(const Engine& engine, Json request) {
  for (const char* key : {"messages", "arguments", "special_tokens", "tool_choice"}) {
    request.erase(key);
  }
  request["tokens"] = {0};
  request["max_tokens"] = 0;
  engine.submit(serialized(request));
}

class LanguageRunner final : public Runner {
 public:
  explicit LanguageRunner(Engine engine) : engine_(std::move(engine)) {}

  uint64_t submit(const Json& request, uint64_t tag) override {
    return engine_.submit(request.dump(), tag);
  }
  void cancel(uint64_t request) override { engine_.cancel(request); }
  void wake() override { engine_.wake(); }
  TenonEngineInfo info() override { return engine_.info(); }

  void wait() override { engine_.wait(kLongWaitSeconds); }
  bool step(std::vector<Update>& updates) override {
    return engine_.step([&](const TenonUpdate& update) { updates.push_back(owned(update)); });
  }

 private:
  static constexpr double kLongWaitSeconds = 60;

  Engine engine_;
};

}  // namespace

ServedModel served_language_model(const Options& options) {
  const std::string path = locate_model(options.model);
  const Model model(path);
  const Tokenizer tokenizer = open_tokenizer(options, path);
  const Json defaults = request_of(options, true);
  const SessionOptions chosen =
      session_options(model, options, std::min(kServedContext, model.info().short_context_length));
  if (options.server.pooling == "first") {
    throw std::runtime_error("--pooling: a language model's first token has seen no other");
  }
  const auto open = [=, server = options.server](const Context& context) {
    const Engine engine(context, model, tokenizer, fitted_to(context, chosen, server));
    check_defaults(engine, defaults);
    // A GPU's kernels take seconds to compile, during which all answers would stall.
    if (context.device().info->device_class < TENON_CLASS_CPU) {
      notice(std::string("preparing the kernels of ") + context.device().id);
      engine.warm_up();
    }
    return std::make_unique<LanguageRunner>(engine);
  };
  return {.name = "",
          .path = path,
          .tokenizer = tokenizer,
          .context_length = chosen.context_length,
          .generates = true,
          .pooling = options.server.pooling.empty() ? "last" : options.server.pooling,
          .defaults = defaults,
          .open = open};
}

}  // namespace tenon::host
