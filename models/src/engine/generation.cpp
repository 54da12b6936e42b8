#include "engine/generation.hpp"

#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "generation/sampler.hpp"
#include "sampling/log_probabilities.hpp"

namespace tenon::models {
namespace {

using PartKind = ReplyPart::Kind;

TenonUpdateKind update_kind(PartKind kind) {
  if (kind == PartKind::ToolCall) {
    return TENON_UPDATE_TOOL_CALL;
  }
  return kind == PartKind::Text ? TENON_UPDATE_TEXT : TENON_UPDATE_REASONING;
}

}  // namespace

Generation::Generation(const EngineFacts& facts, Request request, ReplyReader reader,
                       std::optional<Constraint> constraint)
    : facts_(facts),
      request_(std::move(request)),
      tokens_(request_.prompt.tokens),
      seed_(request_.seed ? *request_.seed : std::random_device()()),
      random_(seed_),
      penalties_(request_.sampling, tokens_),
      mask_(constraint
                ? std::make_shared<Mask>(Mask{std::move(*constraint),
                                              std::vector<uint32_t>((facts.vocabulary + 31) / 32)})
                : nullptr),
      reader_(std::move(reader)),
      stops_(request_.stops) {
  for (const auto& [token, bias] : request_.biases) {
    penalties_.add_bias(token, bias);
  }
  for (const int32_t token : facts.suppressed) {
    penalties_.add_bias(token, -INFINITY);
  }
  draw_next();
}

bool Generation::takes_likeliest() const {
  return request_.sampling.greedy() && !request_.sampling.penalizes() && request_.biases.empty() &&
         !mask_;
}

/// The standard fixes the generator's output, but not that of its distributions.
void Generation::draw_next() { draw_ = static_cast<double>(random_() >> 11U) * 0x1p-53; }

Pick Generation::next_pick() {
  Pick pick{request_.sampling, penalties_.adjustments(), {}, draw_};
  if (mask_) {
    failure_ = mask_->failure;
    if (!failure_ && mask_->restricts) {
      pick.mask = mask_->bits;
    }
  }
  return pick;
}

bool Generation::ends_with(int32_t token) const {
  return token < 0 || failure_ ||
         (facts_.tokenizer->ends.contains(token) && (!request_.ignores_end || mask_)) ||
         generated() + 1 == request_.max_tokens ||
         std::ssize(tokens_) + 1 >= request_.max_total_tokens;
}

void Generation::accept(int32_t token, std::span<const float> logits, const UpdateSink& sink) {
  try {
    if (failure_) {
      std::rethrow_exception(failure_);
    }
    if (token == kNoneAllowed && mask_ && mask_->constraint.complete()) {
      end(TENON_END_COMPLETE, sink);
      return;
    }
    require(token != kNoneAllowed, "the constraint and the biases leave no token to pick");
    require(token != kNotNumbers, kDamagedWeights);
    take(token, logits, sink);
  } catch (const std::exception& error) {
    close(TENON_END_FAILED, error.what(), sink);
  }
}

void Generation::take(int32_t token, std::span<const float> logits, const UpdateSink& sink) {
  tokens_.push_back(token);
  penalties_.count(token);
  draw_next();

  const std::vector<TenonScoredToken> scored =
      request_.logprobs ? log_probabilities(logits, token, *request_.logprobs)
                        : std::vector<TenonScoredToken>{{token, NAN}};
  TenonUpdate picked = update(TENON_UPDATE_TOKEN);
  picked.token = scored[0];
  picked.alternatives = scored.data() + 1;
  picked.alternative_count = scored.size() - 1;
  sink(picked);

  const bool is_end = facts_.tokenizer->ends.contains(token);
  if (!is_end) {
    deliver(reader_.push(token), sink);
  }
  if (stops_.stopped() || (is_end && (!request_.ignores_end || mask_))) {
    end(TENON_END_COMPLETE, sink);
  } else if (generated() == request_.max_tokens) {
    end(TENON_END_LENGTH, sink);
  } else if (std::ssize(tokens_) >= request_.max_total_tokens) {
    end(TENON_END_CONTEXT, sink);
  }
}

void Generation::end(TenonEndReason reason, const UpdateSink& sink) try {
  deliver(reader_.finish(), sink);
  deliver_part({PartKind::Text, stops_.flush()}, sink);
  if (stops_.stopped()) {
    reason = TENON_END_STOP;
  } else if (reason == TENON_END_COMPLETE &&
             std::ranges::count(parts_, PartKind::ToolCall, &ReplyPart::kind) > 0) {
    reason = TENON_END_TOOL_CALLS;
  }
  close(reason, request_.is_conversation ? assistant_message(*facts_.tokenizer, parts_).dump() : "",
        sink);
} catch (const std::exception& error) {
  close(TENON_END_FAILED, error.what(), sink);
}

void Generation::end_with_embedding(std::span<const float> embedding, const UpdateSink& sink) {
  if (std::ranges::any_of(embedding, [](float each) { return std::isnan(each); })) {
    fail("the embedding has a NaN: the weights are damaged, so get the model again", sink);
    return;
  }
  TenonUpdate result = update(TENON_UPDATE_EMBEDDING);
  result.embedding = embedding.data();
  result.embedding_count = embedding.size();
  sink(result);
  close(TENON_END_COMPLETE, "", sink);
}

void Generation::deliver(std::vector<ReplyPart> parts, const UpdateSink& sink) {
  for (ReplyPart& part : parts) {
    if (stops_.stopped()) {
      return;
    }
    if (part.kind == PartKind::Text) {
      part.text = stops_.push(part.text);
    }
    deliver_part(std::move(part), sink);
  }
}

void Generation::deliver_part(ReplyPart part, const UpdateSink& sink) {
  if (part.text.empty()) {
    return;
  }
  TenonUpdate more = update(update_kind(part.kind), part.text);
  more.tool_name = part.name.c_str();
  more.call_id = part.id.c_str();
  sink(more);
  parts_.push_back(std::move(part));
}

void Generation::close(TenonEndReason reason, std::string_view characters, const UpdateSink& sink) {
  ended_ = true;
  TenonUpdate last = update(TENON_UPDATE_END, characters);
  last.reason = reason;
  sink(last);
}

TenonUpdate Generation::update(TenonUpdateKind kind, std::string_view characters) const {
  TenonUpdate made{};
  made.size = sizeof made;
  made.kind = kind;
  made.request = number;
  made.text = characters.data();
  made.text_bytes = characters.size();
  made.tool_name = "";
  made.call_id = "";
  made.prompt_tokens = std::ssize(request_.prompt.tokens);
  made.cached_tokens = cached_tokens;
  made.generated_tokens = generated();
  made.dropped_messages = request_.dropped_messages;
  made.seed = seed_;
  made.tag = tag;
  return made;
}

}  // namespace tenon::models
