#include "server/metrics.hpp"

#include <algorithm>
#include <sstream>

namespace tenon::host {

void Histogram::observe(double seconds) {
  ++counts_[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
  sum_ += seconds;
}

void Histogram::write(std::ostream& out, const std::string& name) const {
  uint64_t count = 0;
  for (size_t i = 0; i < kBounds.size(); ++i) {
    count += counts_[i];
    out << name << "_bucket{le=\"" << kBounds[i] << "\"} " << count << '\n';
  }
  count += counts_.back();
  out << name << "_bucket{le=\"+Inf\"} " << count << '\n';
  out << name << "_sum " << std::to_string(sum_) << '\n' << name << "_count " << count << '\n';
}

std::string Metrics::text(const ModelThread::Status& model, size_t connections,
                          size_t requests) const {
  std::ostringstream out;
  const auto declare = [&](const char* type, const char* short_name, const char* help) {
    const std::string name = std::string("tenon_") + short_name;
    out << "# HELP " << name << ' ' << help << "\n# TYPE " << name << ' ' << type << '\n';
    return name;
  };
  const auto single = [&](const char* type, const char* short_name, auto value, const char* help) {
    const std::string name = declare(type, short_name, help);
    out << name << ' ' << value << '\n';
  };

  std::string name = declare("counter", "responses_total", "HTTP responses.");
  for (const auto& [key, count] : responses) {
    out << name << "{route=\"" << key.first << "\",status=\"" << key.second << "\"} " << count
        << '\n';
  }
  name = declare("counter", "answers_total", "Answers and embeddings, by why they ended.");
  for (const auto& [reason, count] : answers) {
    out << name << "{reason=\"" << reason << "\"} " << count << '\n';
  }
  single("counter", "prompt_tokens_total", prompt_tokens, "Tokens of prompts.");
  single("counter", "cached_tokens_total", cached_tokens, "Those that came from the cache.");
  single("counter", "generated_tokens_total", generated_tokens, "Tokens of answers.");
  first_token.write(out, declare("histogram", "first_token_seconds",
                                 "From a request's arrival to its first token."));
  between_tokens.write(out, declare("histogram", "between_tokens_seconds",
                                    "From a token of an answer to the next."));
  whole_request.write(
      out, declare("histogram", "request_seconds", "From a request's arrival to its end."));

  const TenonEngineInfo& counts = model.counts;
  single("gauge", "connections", connections, "Open connections.");
  single("gauge", "open_requests", requests, "Requests for the model that have not ended.");
  single("gauge", "running_sequences", counts.running, "Answers that are being computed.");
  single("gauge", "waiting_sequences", counts.waiting, "Answers that wait for room.");
  single("gauge", "cache_page_tokens", counts.page_tokens, "Tokens in a page of the KV cache.");
  single("gauge", "cache_pages", counts.pages, "Pages of the KV cache.");
  single("gauge", "cache_used_pages", counts.used_pages, "Pages that running answers hold.");
  single("gauge", "cache_kept_pages", counts.cached_pages, "Pages kept for later prompts.");
  single("counter", "preemptions_total", counts.preemptions,
         "Times that an answer gave up its pages, to be computed again.");
  name = declare("gauge", "device_up", "1 for the model's device, or 0 if it has failed.");
  out << name << "{device=" << JsonText(model.device).text() << "} " << !model.failure << '\n';
  return out.str();
}

}  // namespace tenon::host
