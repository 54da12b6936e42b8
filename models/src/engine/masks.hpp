// Works out the masks of constrained answers on a thread of their own, so that a slow grammar holds
// up no other answer. There is one thread, because requests share what their grammar has learnt.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "constraints/constraint.hpp"

namespace tenon::models {

/// The tokens that may come next in one answer. It is the filler's from `request` until it is
/// ready.
struct Mask {
  using Clock = std::chrono::steady_clock;

  Constraint constraint;
  std::vector<uint32_t> bits;
  bool restricts = false;
  std::exception_ptr failure{};

  // The rest are the filler's.
  std::optional<int32_t> last_token{};
  bool is_ready = false;
  int64_t count = 0;
  Clock::duration total_time{};
  Clock::duration last_time{};
};

class MaskFiller {
 public:
  MaskFiller() = default;
  MaskFiller(const MaskFiller&) = delete;
  MaskFiller& operator=(const MaskFiller&) = delete;
  ~MaskFiller();

  /// For the start of the answer, or after its next token. One that loses its owner is skipped.
  void request(const std::shared_ptr<Mask>& mask, std::optional<int32_t> token);
  /// Returns whether it is ready by then.
  bool await(const Mask& mask, Mask::Clock::time_point deadline);

 private:
  struct Task {
    std::weak_ptr<Mask> mask;
    Mask::Clock::duration expected;
  };

  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  bool stopping_ = false;
  std::thread thread_;  // started at the first request
};

}  // namespace tenon::models
