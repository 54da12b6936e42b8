// A request, read from its JSON and checked.
#pragma once

#include "chat/prompt.hpp"
#include "sampling/settings.hpp"
#include "tenon/engine.h"

namespace tenon::models {

/// What a request is read against.
struct EngineFacts {
  std::shared_ptr<const Tokenizer> tokenizer;
  int64_t vocabulary;
  int64_t context_length;
  SamplingSettings sampling;
  Tokens suppressed;  // never generated
};

struct Request {
  ChatPrompt prompt;  // its text is empty unless it is of a conversation
  bool is_conversation = false;
  int64_t dropped_messages = 0;
  int64_t max_tokens = INT64_MAX;
  int64_t max_total_tokens = 0;  // of the prompt and the answer together
  SamplingSettings sampling;
  std::optional<uint64_t> seed;
  bool is_repeatable = true;  // with a seed; if not, that fixes only the draws
  int64_t copies = 1;
  std::vector<std::pair<int32_t, float>> biases;
  std::vector<std::string> stops;
  std::optional<int64_t> logprobs;  // the number of alternatives
  bool ignores_end = false;
  TenonPooling pooling = 0;  // with one, it is answered by an embedding

  Request(const OrderedJson& json, const EngineFacts& facts);
};

/// Refuses tokens that are none, out of range, or too many for the context.
void require_prompt(std::span<const int32_t> tokens, const EngineFacts& facts);

}  // namespace tenon::models
