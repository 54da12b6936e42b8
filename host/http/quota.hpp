// A limit on something that several threads take and give back.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace tenon::host {

class Quota {
  struct State {
    size_t limit;
    std::atomic<size_t> used = 0;
  };

 public:
  /// It gives back all that it took when it goes, and may outlive its quota.
  class Share {
   public:
    Share() = default;
    explicit Share(const Quota& quota) : state_(quota.state_) {}
    Share(Share&& other) noexcept { *this = std::move(other); }
    Share& operator=(Share&& other) noexcept {
      std::swap(state_, other.state_);
      std::swap(taken_, other.taken_);
      return *this;
    }
    ~Share() {
      if (state_) {
        state_->used -= taken_;
      }
    }

    /// Takes nothing, and returns false, if that would pass the limit.
    bool take(size_t amount) {
      size_t used = state_->used;
      do {
        if (amount > state_->limit - used) {
          return false;
        }
      } while (!state_->used.compare_exchange_weak(used, used + amount));
      taken_ += amount;
      return true;
    }

    /// Takes or gives back the difference. It fails as `take` does.
    bool resize(size_t amount) {
      if (amount > taken_) {
        return take(amount - taken_);
      }
      state_->used -= std::exchange(taken_, amount) - amount;
      return true;
    }

    size_t size() const { return taken_; }

   private:
    std::shared_ptr<State> state_;
    size_t taken_ = 0;
  };

  explicit Quota(size_t limit) : state_(new State{limit}) {}

  size_t limit() const { return state_->limit; }

 private:
  std::shared_ptr<State> state_;
};

}  // namespace tenon::host
