// Threads that copy host memory together. One alone copies, and faults a mapped file in, at a
// fraction of the bus's speed.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace tenon::cuda {

/// Its threads start at first need, and then stay: starting one takes as long as its part does.
class Copiers {
 public:
  void copy(std::byte* target, const std::byte* source, size_t bytes) {
    add_threads(std::min(bytes / kPartBytes, most_));
    std::unique_lock lock(mutex_);
    target_ = target;
    source_ = source;
    untaken_ = uncopied_ = bytes;
    if (bytes > kPartBytes) {
      work_.notify_all();
    }
    copy_parts(lock);
    done_.wait(lock, [&] { return uncopied_ == 0; });
  }

 private:
  static constexpr size_t kPartBytes = size_t{1} << 20;

  /// Up to so many, with the caller's.
  void add_threads(size_t wanted) {
    try {
      while (threads_.size() + 1 < wanted) {
        threads_.emplace_back([this](const std::stop_token& stop) {
          std::unique_lock lock(mutex_);
          while (work_.wait(lock, stop, [&] { return untaken_ > 0; })) {
            copy_parts(lock);
          }
        });
      }
    } catch (const std::system_error&) {  // the process may have no more threads
      most_ = threads_.size() + 1;
    }
  }

  void copy_parts(std::unique_lock<std::mutex>& lock) {
    while (untaken_ > 0) {
      const size_t bytes = std::min(untaken_, kPartBytes);
      const size_t first = untaken_ -= bytes;
      lock.unlock();
      std::memcpy(target_ + first, source_ + first, bytes);
      lock.lock();
      uncopied_ -= bytes;
    }
    if (uncopied_ == 0) {
      done_.notify_one();
    }
  }

  size_t most_ = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
  std::mutex mutex_;
  std::condition_variable_any work_;
  std::condition_variable done_;
  std::byte* target_ = nullptr;
  const std::byte* source_ = nullptr;
  size_t untaken_ = 0;
  size_t uncopied_ = 0;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace tenon::cuda
