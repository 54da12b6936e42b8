#include "thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <chrono>
#include <csignal>

namespace tenon::cpu {
namespace {

/// Longer than the gaps between the kernels of a model, and much shorter than a time slice.
constexpr std::chrono::microseconds kSpinTime(300);
constexpr int kSpinsBetweenYields = 256;

/// Spins for a moment, then lets a thread that shares this processor run.
template <class Condition>
bool spin_until(Condition holds) {
  for (int spin = 0; spin < kSpinsBetweenYields; ++spin) {
    if (holds()) {
      return true;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

/// A thread that starts while this lives takes only the signals of its own faults, which cannot be
/// blocked safely, and those of a profiler.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int own : {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGPROF}) {
      sigdelset(&blocked, own);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &saved_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  const BlockedSignals blocked;
  try {
    for (int thread = 1; thread < threads; ++thread) {
      worker_state_->workers.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    refusal_ = error.code();
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() {
  if (inherited()) {
    [[maybe_unused]] const WorkerState* const abandoned = worker_state_.release();
  } else {
    stop();
  }
}

void ThreadPool::stop() {
  {
    const std::scoped_lock lock(worker_state_->mutex);
    stopping_ = true;
    ++job_number_;
  }
  worker_state_->woken.notify_all();
  for (std::thread& worker : worker_state_->workers) {
    worker.join();
  }
}

void ThreadPool::run(int64_t count, Task task) {
  if (count <= 1 || threads() == 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t number = 0; number < count; ++number) {
      task(number, 0);
    }
    return;
  }
  task_ = &task;
  shares_[0].processor.store(sched_getcpu(), std::memory_order_relaxed);
  unfinished_.store(count, std::memory_order_relaxed);
  int64_t start = 0;
  for (int thread = 0; thread < threads(); ++thread) {
    const int64_t size = count / threads() + (thread < count % threads() ? 1 : 0);
    start += size;
    shares_[thread].end = start;
    shares_[thread].remaining.store(size, std::memory_order_release);
  }
  ++job_number_;
  if (sleepers_ > 0 && !inherited()) {
    const std::scoped_lock lock(worker_state_->mutex);
    worker_state_->woken.notify_all();
  }
  work(0);
  // Only tasks are awaited, so a worker that is slow to wake holds nothing up.
  while (!spin_until([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
  busy_.store(false, std::memory_order_release);
}

// A claim succeeds only while a job is open, and that job stays open until the claim is reported.
// So a late thread never reads the task of a job that has ended.
void ThreadPool::work(int thread) {
  int64_t finished = 0;
  for (int step = 0; step < threads(); ++step) {
    Share& share = shares_[(thread + step) % threads()];
    int64_t remaining = share.remaining.load(std::memory_order_relaxed);
    while (remaining > 0) {
      if (share.remaining.compare_exchange_weak(remaining, remaining - 1, std::memory_order_acquire,
                                                std::memory_order_relaxed)) {
        (*task_)(share.end - remaining, thread);
        --remaining;
        ++finished;
      }
    }
  }
  if (finished > 0) {
    unfinished_.fetch_sub(finished, std::memory_order_release);
  }
}

uint64_t ThreadPool::await_job(int thread, uint64_t seen) {
  const auto posted = [&] { return job_number_ != seen; };
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!spin_until(posted)) {
    if (std::chrono::steady_clock::now() > deadline) {
      shares_[thread].processor = -1;
      std::unique_lock lock(worker_state_->mutex);
      ++sleepers_;
      worker_state_->woken.wait(lock, posted);
      --sleepers_;
    }
  }
  return job_number_;
}

// A scheduler may wake a thread on the processor of the one that woke it, and leave the two to
// share that for seconds. Narrowing the affinity for a moment moves the thread, and pins nothing.
void ThreadPool::find_free_processor(int thread) {
  const int current = sched_getcpu();
  shares_[thread].processor = current;
  cpu_set_t allowed;
  if (current < 0 || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    return;
  }
  cpu_set_t unused = allowed;
  for (int other = 0; other < threads(); ++other) {
    if (const int processor = shares_[other].processor; other != thread && processor >= 0) {
      CPU_CLR(processor, &unused);
    }
  }
  if (!CPU_ISSET(current, &unused) && sched_setaffinity(0, sizeof(unused), &unused) == 0) {
    shares_[thread].processor = sched_getcpu();
    sched_setaffinity(0, sizeof(allowed), &allowed);
  }
}

void ThreadPool::serve(int thread) {
  const DefaultFloatMode mode;
  for (uint64_t seen = await_job(thread, 0); !stopping_; seen = await_job(thread, seen)) {
    if (shares_[thread].processor < 0) {
      find_free_processor(thread);
    }
    work(thread);
  }
}

}  // namespace tenon::cpu
