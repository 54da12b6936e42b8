#include "engine/masks.hpp"

#include <algorithm>
#include <system_error>

#include "error.hpp"

namespace tenon::models {
namespace {

/// What all masks of one answer may take. Other constrained answers wait meanwhile.
constexpr std::chrono::seconds kTimeForAnswer{10};
constexpr std::chrono::milliseconds kTimeForEachMask{50};
/// Masks that were quicker than this take their turns in order, and the slower ones after them.
constexpr std::chrono::milliseconds kQuickMask{2};

void fill_next(Mask& mask) {
  const Mask::Clock::time_point start = Mask::Clock::now();
  try {
    require(mask.total_time < kTimeForAnswer + kTimeForEachMask * mask.count++,
            "the constraint takes too long to match: its masks may take ", kTimeForAnswer.count(),
            " s, and ", kTimeForEachMask.count(),
            " ms more for each token. Make it less ambiguous");
    if (mask.last_token) {
      mask.constraint.accept(*mask.last_token);
    }
    mask.restricts = mask.constraint.fill_mask(mask.bits);
  } catch (const std::exception&) {
    mask.failure = std::current_exception();
  }
  mask.last_time = Mask::Clock::now() - start;
  mask.total_time += mask.last_time;
}

}  // namespace

MaskFiller::~MaskFiller() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
  lock.unlock();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void MaskFiller::request(const std::shared_ptr<Mask>& mask, std::optional<int32_t> token) {
  const std::scoped_lock lock(mutex_);
  mask->last_token = token;
  try {
    if (!thread_.joinable()) {
      thread_ = std::thread(&MaskFiller::work, this);
    }
  } catch (const std::system_error&) {  // the process may have no more threads
    fill_next(*mask);
    mask->is_ready = true;
    return;
  }
  mask->is_ready = false;
  tasks_.push_back({mask, std::max<Mask::Clock::duration>(mask->last_time, kQuickMask)});
  changed_.notify_all();
}

bool MaskFiller::await(const Mask& mask, Mask::Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return mask.is_ready; });
}

void MaskFiller::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return stopping_ || !tasks_.empty(); });
    if (stopping_) {
      return;
    }
    const auto next = std::ranges::min_element(tasks_, {}, &Task::expected);
    const std::shared_ptr<Mask> mask = next->mask.lock();
    tasks_.erase(next);
    if (mask) {
      lock.unlock();
      fill_next(*mask);
      lock.lock();
      mask->is_ready = true;
      changed_.notify_all();
    }
  }
}

}  // namespace tenon::models
