// All of an engine that other threads than the stepping one may touch.
#pragma once

#include <condition_variable>
#include <mutex>

#include "engine/generation.hpp"

namespace tenon::models {

class Inbox {
 public:
  using Requests = std::vector<std::unique_ptr<Generation>>;

  /// Returns the first of their numbers, which follow one another.
  uint64_t submit(Requests requests);
  void cancel(uint64_t request);
  void wake();
  TenonEngineInfo info() const;

  // The rest are for the thread that steps.

  void wait(double seconds);
  Requests take_requests();
  /// The requests that are taken afterwards include all of these.
  std::vector<uint64_t> take_cancels();
  /// `unfinished` counts those that were taken. Returns the number with those that were not.
  uint64_t publish(const TenonEngineInfo& info, uint64_t unfinished);
  /// From now on it refuses requests, as those of a lost device.
  void close(const std::string& cause);
  /// Throws that failure, if it is closed.
  void require_open() const;
  bool was_used() const;

 private:
  mutable std::mutex mutex_;
  std::condition_variable arrival_;
  Requests requests_;
  std::vector<uint64_t> cancels_;
  uint64_t last_number_ = 0;
  uint64_t unfinished_ = 0;
  bool woken_ = false;
  std::optional<std::string> failure_;
  TenonEngineInfo info_{};
};

}  // namespace tenon::models
