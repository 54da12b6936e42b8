// The C++ layer over engine.h, which states each contract.
#pragma once

#include "tenon/engine.h"
#include "tenon/models.hpp"

namespace tenon {

inline std::string_view text_of(const TenonUpdate& update) {
  return {update.text, update.text_bytes};
}

class Engine {
 public:
  Engine(const Context& context, const Model& model, const Tokenizer& tokenizer,
         const SessionOptions& chosen = {})
      : vocabulary_(model.info().vocabulary), width_(model.info().width) {
    const TenonSessionOptions options = detail::session_options(chosen);
    handle_ = detail::make(tenon_engine_release, tenon_engine_create, context.get(), model.get(),
                           tokenizer.get(), &options);
  }

  int64_t context_length() const { return tenon_engine_context_length(get()); }
  TenonEngineInfo info() const {
    TenonEngineInfo now{};
    now.size = sizeof now;
    check(tenon_engine_info(get(), &now));
    return now;
  }
  void warm_up() const { check(tenon_engine_warm_up(get())); }
  template <class Report>
  void tune(int64_t tokens, Report report) const {
    detail::with_sink<TenonTuningReport>(report, tenon_engine_tune, get(), tokens);
  }
  uint64_t submit(std::string_view json, uint64_t tag = 0) const {
    uint64_t request = 0;
    check(tenon_engine_submit_tagged(get(), json.data(), json.size(), tag, &request));
    return request;
  }
  void cancel(uint64_t request) const { check(tenon_engine_cancel(get(), request)); }
  /// `visit` takes a `const TenonUpdate&`. Returns whether a request has yet to end. If `visit`
  /// throws, the later updates of that step are lost.
  template <class Visit>
  bool step(Visit visit) const {
    uint64_t unfinished = 0;
    detail::with_sink<TenonUpdate>(visit, [&](TenonUpdateSink sink, void* user) {
      return tenon_engine_step(get(), sink, user, &unfinished);
    });
    return unfinished > 0;
  }
  void wait(double seconds) const { check(tenon_engine_wait(get(), seconds)); }
  void wake() const { check(tenon_engine_wake(get())); }

  /// [tokens, vocabulary]
  std::vector<float> logits(std::span<const int32_t> tokens) const {
    const bool fits = std::ssize(tokens) <= context_length();  // or else they are refused
    std::vector<float> all((fits ? tokens.size() : 1) * vocabulary_);
    check(tenon_engine_logits(get(), tokens.data(), tokens.size(), all.data()));
    return all;
  }
  std::vector<float> embed(std::span<const int32_t> tokens,
                           TenonPooling pooling = TENON_POOL_LAST) const {
    std::vector<float> embedding(width_);
    check(tenon_engine_embed(get(), tokens.data(), tokens.size(), pooling, embedding.data()));
    return embedding;
  }
  TenonEngine* get() const { return handle_.get(); }

 private:
  std::shared_ptr<TenonEngine> handle_;
  size_t vocabulary_;
  size_t width_;
};

}  // namespace tenon
