// The C++ layer over models.h, which states each contract.
#pragma once

#include <string_view>

#include "tenon/models.h"
#include "tenon/tenon.hpp"

namespace tenon {

using Tokens = std::vector<int32_t>;

class Model {
 public:
  explicit Model(const std::string& path)
      : handle_(detail::make(tenon_model_release, tenon_model_open, path.c_str())) {}

  const TenonModelInfo& info() const { return *tenon_model_info(get()); }
  std::vector<std::string> files() const {
    std::vector<std::string> paths;
    while (const char* path = tenon_model_file(get(), detail::count(paths))) {
      paths.emplace_back(path);
    }
    return paths;
  }
  void write(const Context& context, const std::string& type, const std::string& path) const {
    check(tenon_model_write(context.get(), get(), type.c_str(), path.c_str()));
  }
  /// Returns how many matrices were requantized.
  uint32_t write(const Context& context, TenonWriteOptions options, const std::string& path) const {
    options.size = sizeof options;
    uint32_t requantized = 0;
    check(tenon_model_write_with(context.get(), get(), &options, path.c_str(), &requantized));
    return requantized;
  }
  TenonModel* get() const { return handle_.get(); }

 private:
  std::shared_ptr<TenonModel> handle_;
};

struct SamplerOptions {
  double temperature = 0;
  uint32_t top_k = 40;
  double top_p = 0.95;
  uint64_t seed = 0;
};

class Sampler {
 public:
  explicit Sampler(const SamplerOptions& chosen) {
    const TenonSamplerOptions options{sizeof options, chosen.top_k, chosen.temperature,
                                      chosen.top_p, chosen.seed};
    handle_ = detail::make(tenon_sampler_release, tenon_sampler_create, &options);
  }

  int32_t pick(std::span<const float> logits) const {
    int32_t token = 0;
    check(tenon_sampler_pick(get(), logits.data(), logits.size(), &token));
    return token;
  }
  TenonSampler* get() const { return handle_.get(); }

 private:
  std::shared_ptr<TenonSampler> handle_;
};

struct SessionOptions {
  int64_t context_length = 0;
  int64_t chunk_length = 0;
  TenonType cache_type = TENON_TYPE_NONE;
  TenonPrecision precision = TENON_PRECISION_MIXED;
  uint32_t sequence_count = 1;
  int64_t cache_tokens = 0;
};

namespace detail {

inline TenonSessionOptions session_options(const SessionOptions& chosen) {
  return {sizeof(TenonSessionOptions), chosen.cache_type, chosen.context_length,
          chosen.chunk_length,         chosen.precision,  chosen.sequence_count,
          chosen.cache_tokens};
}

}  // namespace detail

class Session {
 public:
  Session(const Context& context, const Model& model, const SessionOptions& chosen = {})
      : vocabulary_(model.info().vocabulary) {
    const TenonSessionOptions options = detail::session_options(chosen);
    handle_ = detail::make(tenon_session_release, tenon_session_create, context.get(), model.get(),
                           &options);
  }

  TenonSessionInfo info() const {
    TenonSessionInfo now{};
    now.size = sizeof now;
    check(tenon_session_info(get(), &now));
    return now;
  }
  void feed(std::span<const int32_t> tokens) const {
    check(tenon_session_feed(get(), tokens.data(), tokens.size(), nullptr));
  }
  void feed(int32_t token) const { feed({&token, 1}); }
  /// Feeds the tokens, and returns [tokens, vocabulary].
  std::vector<float> score(std::span<const int32_t> tokens) const {
    std::vector<float> all(tokens.size() * vocabulary_);
    check(tenon_session_feed(get(), tokens.data(), tokens.size(), all.data()));
    return all;
  }
  std::vector<float> logits() const {
    std::vector<float> last(vocabulary_);
    check(tenon_session_logits(get(), last.data()));
    return last;
  }
  int32_t sample(const Sampler& sampler) const { return next(sampler.get()); }
  int32_t likeliest() const { return next(nullptr); }
  void select(uint32_t sequence) const { check(tenon_session_select(get(), sequence)); }
  /// Feeds a token to each sequence, and returns each one's likeliest next. It may also fill
  /// `logits`.
  Tokens step(std::span<const uint32_t> sequences, std::span<const int32_t> tokens,
              std::vector<float>* logits = nullptr) const {
    if (sequences.size() != tokens.size()) {
      throw Error(TENON_INVALID_ARGUMENT, "a step takes one token for each sequence");
    }
    Tokens chosen(tokens.size());
    if (logits != nullptr) {
      logits->resize(tokens.size() * vocabulary_);
    }
    check(tenon_session_step(get(), sequences.data(), tokens.data(), detail::count(tokens),
                             chosen.data(), logits != nullptr ? logits->data() : nullptr));
    return chosen;
  }
  void rewind(int64_t position) const { check(tenon_session_rewind(get(), position)); }
  const TenonPlanInfo& plan(int64_t tokens) const {
    const TenonPlanInfo* found = nullptr;
    check(tenon_session_plan(get(), tokens, &found));
    return *found;
  }
  template <class Report>
  void tune(int64_t tokens, Report report) const {
    detail::with_sink<TenonTuningReport>(report, tenon_session_tune, get(), tokens);
  }
  TenonSession* get() const { return handle_.get(); }

 private:
  int32_t next(TenonSampler* sampler) const {
    int32_t token = 0;
    check(tenon_session_sample(get(), sampler, &token));
    return token;
  }

  std::shared_ptr<TenonSession> handle_;
  size_t vocabulary_;
};

struct Message {
  std::string role;
  std::string content;
};

struct RenderedChat {
  std::string text;
  Tokens tokens;
};

namespace detail {

inline std::string json_string(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string quoted = "\"";
  for (const char each : text) {
    if (each == '"' || each == '\\' || static_cast<unsigned char>(each) < ' ') {
      quoted += {'\\', 'u', '0', '0', kDigits[each / 16], kDigits[each % 16]};
    } else {
      quoted += each;
    }
  }
  return quoted + '"';
}

}  // namespace detail

class Tokenizer {
 public:
  explicit Tokenizer(const std::string& path)
      : handle_(detail::make(tenon_tokenizer_release, tenon_tokenizer_open, path.c_str())) {}

  Tokens encode(std::string_view text, bool add_special = true) const {
    Tokens tokens;
    detail::with_raw_sink(
        [&](const int32_t* first, uint64_t count) { tokens.assign(first, first + count); },
        tenon_tokenizer_encode, get(), text.data(), text.size(), add_special ? 1U : 0U);
    return tokens;
  }
  std::string decode(std::span<const int32_t> tokens, bool keep_special = false) const {
    std::string decoded;
    detail::with_raw_sink([&](const char* text, uint64_t bytes) { decoded.assign(text, bytes); },
                          tenon_tokenizer_decode, get(), tokens.data(), tokens.size(),
                          keep_special ? 1U : 0U);
    return decoded;
  }
  std::string piece(int32_t token) const {
    const char* text = nullptr;
    uint64_t bytes = 0;
    check(tenon_tokenizer_piece(get(), token, &text, &bytes));
    return {text, bytes};
  }
  bool has_chat() const { return tenon_tokenizer_has_chat(get()) != 0; }
  RenderedChat render_chat(std::string_view json) const {
    RenderedChat prompt;
    const auto take = [&](const char* text, uint64_t bytes, const int32_t* first, uint64_t count) {
      prompt = {{text, bytes}, {first, first + count}};
    };
    detail::with_raw_sink(take, tenon_tokenizer_render_chat, get(), json.data(), json.size());
    return prompt;
  }
  Tokens encode_chat(const std::vector<Message>& conversation) const {
    std::string messages;
    for (const Message& each : conversation) {
      messages += messages.empty() ? "" : ",";
      messages += R"({"role":)" + detail::json_string(each.role);
      messages += R"(,"content":)" + detail::json_string(each.content) + "}";
    }
    return render_chat(R"({"messages":[)" + messages + "]}").tokens;
  }
  Tokenizer with_template(std::string_view source,
                          const std::string& name = "the chat template") const {
    Tokenizer changed = *this;
    changed.handle_ = detail::make(tenon_tokenizer_release, tenon_tokenizer_with_template, get(),
                                   source.data(), source.size(), name.c_str());
    return changed;
  }
  bool is_end(int32_t token) const { return tenon_tokenizer_is_end(get(), token) != 0; }
  TenonTokenizer* get() const { return handle_.get(); }

 private:
  std::shared_ptr<TenonTokenizer> handle_;
};

class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer)
      : handle_(
            detail::make(tenon_text_stream_release, tenon_text_stream_create, tokenizer.get())) {}

  std::string push(int32_t token) const { return take(tenon_text_stream_push, token); }
  std::string flush() const { return take(tenon_text_stream_flush); }

 private:
  template <class Function, class... Arguments>
  std::string take(Function function, Arguments... arguments) const {
    const char* text = nullptr;
    uint64_t bytes = 0;
    check(function(handle_.get(), arguments..., &text, &bytes));
    return {text, bytes};
  }

  std::shared_ptr<TenonTextStream> handle_;
};

}  // namespace tenon
