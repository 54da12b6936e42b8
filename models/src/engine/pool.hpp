// Numbered places, such as pages. One that nobody uses keeps its contents until it is needed.
#pragma once

#include <cstdint>
#include <list>
#include <vector>

namespace tenon::models {

class Pool {
 public:
  enum class Contents : uint8_t { Valuable, Dispensable, None };

  explicit Pool(int64_t size);

  int64_t size() const { return std::ssize(places_); }
  int64_t available() const { return std::ssize(empty_) + idle(); }
  /// Those that have contents and no user.
  int64_t idle() const { return std::ssize(idle_); }

  /// An empty place, or else the one that has been idle longest. One must be available.
  int32_t take();
  /// Adds a user to a place that has contents.
  void hold(int32_t place);
  /// Its last user says what it leaves. What is dispensable is taken before all else that is idle.
  void release(int32_t place, Contents contents = Contents::Valuable);

 private:
  struct Place {
    int64_t users = 0;
    std::list<int32_t>::iterator entry;  // in one of the three lists
  };

  std::vector<Place> places_;
  std::list<int32_t> empty_;
  std::list<int32_t> idle_;
  std::list<int32_t> used_;
};

}  // namespace tenon::models
