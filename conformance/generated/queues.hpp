// Several queues, and just those waits between them that the ABI demands.
#pragma once

#include <deque>

#include "cases/cases.hpp"

namespace tenon::conformance {

/// How work on one queue comes to follow another's.
enum class Order { QueueWaits, HostWaits, HostFinishes };

/// Where a step of a sequence runs.
struct Route {
  size_t queue;
  Order order;

  explicit Route(const Choices& step);
};

/// The last work that touched an object.
struct LastUse {
  size_t queue = 0;
  int64_t time = 0;
};

/// Each queue keeps a vector clock, so a wait is left out where earlier waits imply it. It also
/// keeps the story of a sequence, for the message of a failure.
class Queues {
 public:
  static constexpr size_t kCount = 3;

  explicit Queues(const Session& session);

  /// The queue for new work on some objects, which follows their earlier work.
  TenonQueue* follow(Route route, const std::vector<LastUse*>& objects);
  /// An event that later waits may use, however much work has followed it by then.
  void record_event(size_t queue);
  /// Releases a queue with its work under way, and makes another in its place.
  void replace(size_t queue);

  void tell(std::string call);
  /// Runs steps, and adds the last calls to the message of a failure.
  void narrate(const std::function<void()>& steps) const;

 private:
  using Clock = std::array<int64_t, kCount>;
  struct Event {
    Owned<TenonEvent> handle;
    Clock clock{};
  };
  struct Queue {
    Owned<TenonQueue> handle;
    Clock clock{};
    Event event{};
  };

  void wait(Route route, LastUse use);

  const Session& session_;
  std::array<Queue, kCount> queues_;
  std::deque<std::string> story_;
};

/// A case that plays a sequence once, or now and then on several threads at the same time.
Body on_chosen_threads(const Choices& choices, std::function<void(const Session&, uint64_t)> play);

}  // namespace tenon::conformance
