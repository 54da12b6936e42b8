// Which tokens may come next, so that a reply follows a schema, a regex or a grammar, or is a call.
#pragma once

#include <mutex>
#include <optional>
#include <span>

#include "chat/ordered_json.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {

/// The state of one reply. It does not depend on the Constraints that made it.
class Constraint {
 public:
  Constraint(Constraint&&) noexcept;
  Constraint& operator=(Constraint&&) noexcept;
  ~Constraint();

  /// Sets bit t % 32 of word t / 32 if token t may come next, in ceil(vocabulary / 32) words.
  /// Returns false if all may. End tokens may come exactly when the reply is complete. If it is
  /// not, and no token of the vocabulary continues it, that is INVALID_ARGUMENT. After any
  /// error of this or `accept`, the reply cannot go on.
  bool fill_mask(std::span<uint32_t> mask);
  /// A token that the mask forbids is INVALID_ARGUMENT.
  void accept(int32_t token);
  /// Whether the reply may end here.
  bool complete() const;
  /// The same constraint, at the start of another reply.
  Constraint restarted() const;

 private:
  friend class Constraints;
  struct State;
  explicit Constraint(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// One for each model. It keeps the latest grammars, with the masks that they have worked out.
class Constraints {
 public:
  /// `vocabulary` is the model's, which may differ from the tokenizer's.
  Constraints(std::shared_ptr<const Tokenizer> tokenizer, int64_t vocabulary);
  Constraints(Constraints&&) noexcept;
  Constraints& operator=(Constraints&&) noexcept;
  ~Constraints();

  /// Reads `schema`, `regex`, `grammar`, `tools`, `tool_choice` and `parallel_tool_calls`. Nothing
  /// if they leave the model free. An error is INVALID_ARGUMENT. For one thread at a time, unless
  /// all pass one mutex, which it holds while it compiles a grammar.
  std::optional<Constraint> for_request(const OrderedJson& request, std::string_view prompt_text,
                                        std::mutex* mutex = nullptr);

 private:
  class Cache;

  std::shared_ptr<const Tokenizer> tokenizer_;
  int64_t vocabulary_;
  std::unique_ptr<Cache> cache_;  // made at the first use
};

}  // namespace tenon::models
