// Threads for work that would hold up the network thread.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tenon::host {

/// Tasks start in order, and must not throw. Those that have not started at its end are dropped.
class Workers {
 public:
  explicit Workers(int count) {
    for (int i = 0; i < count; ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) {
        while (const std::function<void()> task = next(stop)) {
          task();
        }
      });
    }
  }

  void post(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    posted_.notify_one();
  }

 private:
  std::function<void()> next(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, stop, [&] { return !tasks_.empty(); });
    if (stop.stop_requested()) {
      return nullptr;
    }
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace tenon::host
