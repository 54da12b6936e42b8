// A model on a device, behind the engine's interface: a language model, or an ONNX encoder.
#pragma once

#include <functional>

#include "commands/commands.hpp"
#include "commands/output.hpp"
#include "tenon/engine.hpp"

namespace tenon::host {

/// A TenonUpdate that owns what it points to.
struct Update {
  uint64_t tag = 0;
  TenonUpdateKind kind = TENON_UPDATE_END;
  TenonEndReason reason = TENON_END_COMPLETE;
  std::string text{};
  bool is_clients_fault = false;  // of a failure
  std::string tool_name{};
  std::string call_id{};
  std::vector<TenonScoredToken> scores{};  // the token's, then its alternatives'; or none
  std::vector<float> embedding{};
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t generated_tokens = 0;
};

/// Each method has the contract of the engine's function of that name.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual uint64_t submit(const Json& request, uint64_t tag) = 0;
  virtual void cancel(uint64_t request) = 0;
  virtual void wake() = 0;
  virtual TenonEngineInfo info() = 0;

  /// These two are for the one thread that steps.
  virtual void wait() = 0;
  virtual bool step(std::vector<Update>& updates) = 0;
};

/// What is known of the model, whichever device it is on. It does not change.
struct ServedModel {
  std::string name;  // as clients see it
  std::string path;
  Tokenizer tokenizer;
  int64_t context_length = 0;
  bool generates = false;
  std::string pooling;
  /// The command line's members of an engine's request, with a conversation's system message.
  Json defaults;
  std::function<std::unique_ptr<Runner>(const Context&)> open;
};

ServedModel served_language_model(const Options& options);
ServedModel served_encoder(const Options& options);

}  // namespace tenon::host
