// Gives each request a sequence of one session, and steps them together.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "engine/generation.hpp"
#include "generation/session.hpp"
#include "sampling/batch_sampler.hpp"

namespace tenon::models {

class Engine {
 public:
  Engine(const Context& context, const Model& model, std::shared_ptr<const Tokenizer> tokenizer,
         const TenonSessionOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  int64_t context_length() const { return facts_.context_length; }
  /// Any thread may call these four.
  uint64_t submit(std::string_view json, uint64_t tag);
  TenonEngineInfo info() const;
  void wake();
  void cancel(uint64_t request);
  /// Returns the number of requests that have not ended.
  uint64_t step(const UpdateSink& sink);

  void wait(double seconds);
  void warm_up();
  void score(std::span<const int32_t> tokens, float* logits);
  void embed(std::span<const int32_t> tokens, TenonPooling pooling, float* embedding);

 private:
  /// One of the session's sequences. Its cache outlasts a request, for the next to start from.
  struct Slot {
    uint32_t sequence = 0;
    Tokens cached{};
    int64_t whole_chunks = 0;  // at its start, each computed in one run
    /// Where the request's prompt leaves the last one's. A run ends there, for the sake of its
    /// snapshot: the next prompt may share as much.
    int64_t fork = 0;
    uint64_t last_request = 0;
    std::unique_ptr<Generation> generation{};

    int64_t unfed() const { return std::ssize(generation->tokens()) - std::ssize(cached); }
  };

  void take_in(const UpdateSink& sink);
  void admit();
  int64_t shared(const Slot& slot, const Generation& generation) const;
  int64_t reusable(const Slot& slot, const Generation& generation) const;
  /// It goes further back if the session no longer holds that position.
  void truncate(Slot& slot, int64_t length);
  void prefill(Slot& slot, const UpdateSink& sink);
  void decode(const std::vector<Slot*>& slots, const UpdateSink& sink);
  void sample(const std::vector<Slot*>& slots, const Session::Results& results,
              const UpdateSink& sink);
  /// Runs tokens in a sequence that is idle if one is, and gives `take` each chunk's results.
  void run_apart(std::span<const int32_t> tokens, bool all_rows,
                 const std::function<void(const Session::Results&)>& take);

  Session session_;
  EngineFacts facts_;
  int64_t width_;
  BatchSampler sampler_;
  std::mutex constraints_mutex_;
  Constraints constraints_;
  std::vector<Slot> slots_;
  std::deque<std::unique_ptr<Generation>> waiting_;
  bool was_cancelled_ = false;  // then its user is in a hurry to leave

  mutable std::mutex inbox_mutex_;  // guards the rest
  std::condition_variable arrival_;
  bool woken_ = false;
  TenonEngineInfo info_{};
  std::vector<std::unique_ptr<Generation>> submitted_;
  std::set<uint64_t> cancelled_;
  uint64_t last_number_ = 0;
};

}  // namespace tenon::models
