// One request on its way from a prompt to an answer.
#pragma once

#include <random>

#include "engine/masks.hpp"
#include "engine/request.hpp"
#include "engine/stop_strings.hpp"
#include "replies/reader.hpp"
#include "sampling/penalties.hpp"
#include "tenon/engine.h"

namespace tenon::models {

using UpdateSink = std::function<void(const TenonUpdate&)>;

class Generation {
 public:
  /// `facts` outlives it.
  Generation(const EngineFacts& facts, Request request, ReplyReader reader,
             std::optional<Constraint> constraint);

  const Request& request() const { return request_; }
  /// The prompt, and what was generated after it.
  const Tokens& tokens() const { return tokens_; }
  bool ended() const { return ended_; }
  /// Whether the model's likeliest token is the pick, so that no sampler need run.
  bool takes_likeliest() const;

  /// Null without a constraint.
  const std::shared_ptr<Mask>& mask() const { return mask_; }

  /// What the next token is picked by, once the mask is ready. It is valid until `accept`.
  Pick next_pick();
  /// Whether `accept` is sure to end it. A stop string may end it too.
  bool ends_with(int32_t token) const;
  /// Takes a token or a failure of pick.hpp. `logits` are needed only for log probabilities.
  void accept(int32_t token, std::span<const float> logits, const UpdateSink& sink);
  /// Gives up the text that was held back, and then the last update.
  void end(TenonEndReason reason, const UpdateSink& sink);
  void end_with_embedding(std::span<const float> embedding, const UpdateSink& sink);
  void fail(const std::string& cause, const UpdateSink& sink) {
    close(TENON_END_FAILED, cause, sink);
  }

  uint64_t number = 0;
  uint64_t tag = 0;
  int64_t cached_tokens = 0;

 private:
  TenonUpdate update(TenonUpdateKind kind, std::string_view characters = "") const;
  int64_t generated() const { return std::ssize(tokens_) - std::ssize(request_.prompt.tokens); }
  void take(int32_t token, std::span<const float> logits, const UpdateSink& sink);
  void deliver(std::vector<ReplyPart> parts, const UpdateSink& sink);
  void deliver_part(ReplyPart part, const UpdateSink& sink);
  void close(TenonEndReason reason, std::string_view characters, const UpdateSink& sink);
  void draw_next();

  const EngineFacts& facts_;
  Request request_;
  Tokens tokens_;
  uint64_t seed_;
  std::mt19937_64 random_;
  double draw_ = 0;
  Penalties penalties_;
  std::shared_ptr<Mask> mask_;
  std::exception_ptr failure_;  // of the constraint, which `accept` reports
  ReplyReader reader_;
  StopStrings stops_;
  std::vector<ReplyPart> parts_;
  bool ended_ = false;
};

}  // namespace tenon::models
