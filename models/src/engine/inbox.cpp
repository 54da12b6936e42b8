#include "engine/inbox.hpp"

#include <chrono>
#include <utility>

#include "error.hpp"

namespace tenon::models {

uint64_t Inbox::submit(Requests requests) {
  const std::scoped_lock lock(mutex_);
  if (failure_) {
    throw Error(TENON_DEVICE_FAILED, *failure_);
  }
  const uint64_t first = last_number_ + 1;
  for (std::unique_ptr<Generation>& generation : requests) {
    generation->number = ++last_number_;
    requests_.push_back(std::move(generation));
  }
  arrival_.notify_all();
  return first;
}

void Inbox::cancel(uint64_t request) {
  const std::scoped_lock lock(mutex_);
  require(request >= 1 && request <= last_number_, "there is no request ", request);
  cancels_.push_back(request);
}

void Inbox::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  arrival_.notify_all();
}

TenonEngineInfo Inbox::info() const {
  const std::scoped_lock lock(mutex_);
  TenonEngineInfo now = info_;
  now.size = sizeof now;
  now.health = failure_ ? TENON_DEVICE_FAILED : TENON_OK;
  now.waiting += std::ssize(requests_);
  return now;
}

void Inbox::wait(double seconds) {
  constexpr double kLongest = 1e8;  // a clock's nanoseconds hold that
  require(seconds >= 0, "an engine cannot wait for ", seconds, " seconds");
  std::unique_lock lock(mutex_);
  arrival_.wait_for(lock, std::chrono::duration<double>(std::min(seconds, kLongest)),
                    [&] { return woken_ || unfinished_ > 0 || !requests_.empty(); });
  woken_ = false;
}

Inbox::Requests Inbox::take_requests() {
  const std::scoped_lock lock(mutex_);
  info_.waiting += std::ssize(requests_);
  unfinished_ += requests_.size();
  return std::exchange(requests_, {});
}

std::vector<uint64_t> Inbox::take_cancels() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(cancels_, {});
}

uint64_t Inbox::publish(const TenonEngineInfo& info, uint64_t unfinished) {
  const std::scoped_lock lock(mutex_);
  info_ = info;
  unfinished_ = unfinished;
  return unfinished + requests_.size();
}

void Inbox::close(const std::string& cause) {
  const std::scoped_lock lock(mutex_);
  failure_ = failure_.value_or(cause);
}

void Inbox::require_open() const {
  const std::scoped_lock lock(mutex_);
  if (failure_) {
    throw Error(TENON_DEVICE_FAILED, *failure_);
  }
}

bool Inbox::was_used() const {
  const std::scoped_lock lock(mutex_);
  return last_number_ > 0;
}

}  // namespace tenon::models
