// The threads that kernels run on.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "function_ref.hpp"

namespace tenon::cpu {

/// While it lives, the thread rounds to nearest, keeps subnormals and traps nothing.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

/// Each thread starts on a contiguous share of a job's tasks, so that it streams through memory,
/// and then helps with the others' shares. An idle thread spins briefly, and then sleeps.
class ThreadPool {
 public:
  /// It does not throw. No two tasks of a job run at once with the same `thread`.
  using Task = FunctionRef<void(int64_t task, int thread)>;

  /// `threads` includes the one that calls `run`. If the system refuses some, the rest take their
  /// shares. The others block signals, so that the application's own threads get them.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }
  int started_threads() const { return static_cast<int>(worker_state_->workers.size()) + 1; }
  /// Why fewer threads have started, if so.
  std::error_code refusal() const { return refusal_; }
  /// Whether this is a copy that `fork` made. That has no workers, so `run` does all their tasks.
  bool inherited() const { return getpid() != process_; }

  /// Runs tasks 0 to `count` - 1 and waits for them, without allocating. Any thread may call it:
  /// one that finds the pool busy runs its tasks alone.
  void run(int64_t count, Task task);

 private:
  static constexpr size_t kCacheLine = 64;

  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> remaining = 0;
    int64_t end = 0;
    std::atomic<int> processor = -1;  // where its thread last woke, or -1 while that sleeps
  };

  /// What a forked child must not touch: threads that it lacks may hold or await these.
  struct WorkerState {
    std::vector<std::thread> workers;
    std::mutex mutex;
    std::condition_variable woken;
  };

  void serve(int thread);
  uint64_t await_job(int thread, uint64_t seen);
  void find_free_processor(int thread);
  void work(int thread);
  void stop();

  std::vector<Share> shares_;
  std::unique_ptr<WorkerState> worker_state_ = std::make_unique<WorkerState>();
  pid_t process_ = getpid();
  std::error_code refusal_;
  const Task* task_ = nullptr;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  alignas(kCacheLine) std::atomic<uint64_t> job_number_ = 0;
  alignas(kCacheLine) std::atomic<int64_t> unfinished_ = 0;
};

}  // namespace tenon::cpu
