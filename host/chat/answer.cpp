#include "chat/answer.hpp"

#include <cmath>
#include <iostream>

#include "chat/interrupts.hpp"
#include "console.hpp"

namespace tenon::host {
namespace {

OrderedJson call_of(const TenonUpdate& update) {
  return {{"id", update.call_id},
          {"name", update.tool_name},
          {"arguments", OrderedJson::parse(text_of(update))}};
}

OrderedJson logprobs_of(const TenonUpdate& update) {
  const auto scored = [](const TenonScoredToken& each) {
    return OrderedJson{{"token", each.token}, {"logprob", each.log_probability}};
  };
  OrderedJson all = scored(update.token);
  all["alternatives"] = OrderedJson::array();
  for (const TenonScoredToken& each : std::span(update.alternatives, update.alternative_count)) {
    all["alternatives"].push_back(scored(each));
  }
  return all;
}

class AnswerPrinter {
 public:
  AnswerPrinter(const Context& context, const Engine& engine, bool as_json)
      : device_(context.device().id), context_length_(engine.context_length()), as_json_(as_json) {}

  bool started() const { return writing_.has_value(); }

  void take(const TenonUpdate& update) {
    if (!started()) {
      start(update);
    }
    if (update.kind == TENON_UPDATE_END) {
      end(update);
    } else if (as_json_) {
      collect(update);
    } else if (update.kind != TENON_UPDATE_TOKEN) {
      stream(update);
    }
  }

  Answer answer;

 private:
  void start(const TenonUpdate& update) {
    prompt_seconds_ = reading_.seconds();
    writing_.emplace();
    answer.dropped_messages = update.dropped_messages;
    if (update.dropped_messages > 0) {
      notice("the conversation has outgrown the context of " + std::to_string(context_length_) +
             " tokens, so its oldest " + std::to_string(update.dropped_messages) +
             " messages are dropped");
    }
  }

  void stream(const TenonUpdate& update) {
    const bool reasons = update.kind == TENON_UPDATE_REASONING;
    if (last_kind_ == TENON_UPDATE_REASONING && !reasons) {
      std::cerr << "\n\n";
    }
    if (reasons) {
      std::cerr << text_of(update);
    } else {
      const bool calls = update.kind == TENON_UPDATE_TOOL_CALL;
      std::cout << (printed_ && (calls || last_kind_ == TENON_UPDATE_TOOL_CALL) ? "\n" : "")
                << (calls ? call_of(update).dump() : std::string(text_of(update)));
      printed_ = true;
      flush_output();
    }
    last_kind_ = update.kind;
  }

  void collect(const TenonUpdate& update) {
    if (update.kind == TENON_UPDATE_TOOL_CALL) {
      whole_["tool_calls"].push_back(call_of(update));
    } else if (update.kind != TENON_UPDATE_TOKEN) {
      const char* key = update.kind == TENON_UPDATE_TEXT ? "text" : "reasoning";
      whole_[key].get_ref<std::string&>() += text_of(update);
    } else {
      whole_["tokens"].push_back(update.token.token);
      if (!std::isnan(update.token.log_probability)) {
        whole_["logprobs"].push_back(logprobs_of(update));
      }
    }
  }

  void end(const TenonUpdate& update) {
    const double seconds = writing_.value_or(Stopwatch()).seconds();
    if (update.reason == TENON_END_FAILED) {
      std::cerr << (last_kind_ != 0 ? "\n" : "");
      throw FailedAnswer(std::string(text_of(update)));
    }
    answer.reason = update.reason;
    answer.message = update.text_bytes > 0 ? OrderedJson::parse(text_of(update)) : OrderedJson();
    whole_.update({{"finish_reason", tenon_end_reason_name(update.reason)},
                   {"prompt_tokens", update.prompt_tokens},
                   {"cached_tokens", update.cached_tokens},
                   {"dropped_messages", update.dropped_messages},
                   {"seed", update.seed}});
    std::cerr << (last_kind_ == TENON_UPDATE_REASONING ? "\n" : "");
    std::cout << (as_json_ ? whole_.dump() : "") << '\n';
    flush_output();
    if (update.reason == TENON_END_CONTEXT) {
      notice("the context of " + std::to_string(context_length_) +
             " tokens is full: see --context-length");
    }
    summarize(update, seconds);
  }

  void summarize(const TenonUpdate& update, double seconds) const {
    std::cerr << "[" << device_ << ": " << update.prompt_tokens - update.cached_tokens
              << " prompt tokens in " << fixed(prompt_seconds_, 2) << " s";
    if (const auto steps = static_cast<double>(update.generated_tokens - 1); steps > 0) {
      std::cerr << ", then " << fixed(steps / seconds, 1) << " tokens per second";
    }
    std::cerr << (update.reason == TENON_END_LENGTH      ? "; cut short by -n"
                  : update.reason == TENON_END_STOP      ? "; ended at a stop string"
                  : update.reason == TENON_END_CANCELLED ? "; interrupted"
                                                         : "")
              << "]\n";
  }

  std::string device_;
  int64_t context_length_;
  bool as_json_;
  Stopwatch reading_;
  double prompt_seconds_ = 0;
  std::optional<Stopwatch> writing_;
  TenonUpdateKind last_kind_ = 0;
  bool printed_ = false;
  OrderedJson whole_{{"text", ""},
                     {"reasoning", ""},
                     {"tool_calls", OrderedJson::array()},
                     {"tokens", OrderedJson::array()}};
};

}  // namespace

Answer print_answer(const Context& context, const Engine& engine, uint64_t request, bool as_json) {
  AnswerPrinter printer(context, engine, as_json);
  const auto take = [&](const TenonUpdate& update) { printer.take(update); };
  // A chunk of the prompt may take long, so Ctrl-C reaches into it. Later steps are short.
  static auto goes_on = [](std::string_view, uint64_t, uint64_t) { return !Interrupts::came(); };
  context.watch(goes_on);
  while (printer.answer.reason == 0) {
    if (printer.started()) {
      context.stop_watching();
    }
    if (Interrupts::take()) {
      engine.cancel(request);
    }
    try {
      engine.step(take);
    } catch (const Error& error) {
      if (error.status() != TENON_CANCELLED) {
        throw;
      }
    }
  }
  return printer.answer;
}

}  // namespace tenon::host
