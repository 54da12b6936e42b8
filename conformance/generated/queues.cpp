#include "generated/queues.hpp"

namespace tenon::conformance {

Route::Route(const Choices& step)
    : queue(step.seldom_above_zero("queue", Queues::kCount)),
      order(step.mostly_first<Order>("order",
                                     {Order::QueueWaits, Order::HostWaits, Order::HostFinishes})) {}

Queues::Queues(const Session& session) : session_(session) {
  for (Queue& queue : queues_) {
    queue.handle = session.create_queue();
  }
}

void Queues::wait(Route route, LastUse use) {
  Queue& earlier = queues_[use.queue];
  if (route.order == Order::HostFinishes) {
    tell(text("finish queue ", use.queue));
    check(session_.api.queue_finish(earlier.handle.get()), "queue_finish");
  } else {
    if (earlier.event.clock[use.queue] < use.time) {
      record_event(use.queue);
    }
    const bool on_host = route.order == Order::HostWaits;
    TenonEvent* event = earlier.event.handle.get();
    tell(text(on_host ? "the host" : text("queue ", route.queue), " waits for the event of queue ",
              use.queue));
    check(on_host ? session_.api.event_wait(event)
                  : session_.api.queue_wait(queues_[route.queue].handle.get(), event),
          "waiting");
  }
  const Clock reached = route.order == Order::HostFinishes ? earlier.clock : earlier.event.clock;
  for (size_t i = 0; i < kCount; ++i) {
    if (i == route.queue || route.order != Order::QueueWaits) {
      Clock& clock = queues_[i].clock;
      std::ranges::transform(clock, reached, clock.begin(), std::ranges::max);
    }
  }
}

TenonQueue* Queues::follow(Route route, const std::vector<LastUse*>& objects) {
  Queue& queue = queues_[route.queue];
  for (const LastUse* use : objects) {
    if (queue.clock[use->queue] < use->time) {
      wait(route, *use);
    }
  }
  const int64_t time = ++queue.clock[route.queue];
  for (LastUse* use : objects) {
    *use = {route.queue, time};
  }
  return queue.handle.get();
}

void Queues::record_event(size_t queue) {
  tell(text("record an event on queue ", queue, ", and release its last"));
  queues_[queue].event = {session_.record(queues_[queue].handle.get()), queues_[queue].clock};
}

void Queues::replace(size_t queue) {
  record_event(queue);
  tell(text("release queue ", queue, "; a new one waits for that event"));
  queues_[queue].handle.reset();
  queues_[queue].handle = session_.create_queue();
  check(session_.api.queue_wait(queues_[queue].handle.get(), queues_[queue].event.handle.get()),
        "queue_wait");
}

void Queues::tell(std::string call) {
  constexpr size_t kKept = 24;
  story_.push_back(std::move(call));
  if (story_.size() > kKept) {
    story_.pop_front();
    story_.front() = "...";
  }
}

void Queues::narrate(const std::function<void()>& steps) const {
  try {
    steps();
  } catch (const Failure& failure) {
    std::string message = failure.what();
    message += message.ends_with('\n') ? "the calls:" : "\nthe calls:";
    for (const std::string& call : story_) {
      message += "\n  " + call;
    }
    throw Failure(message);
  }
}

Body on_chosen_threads(const Choices& choices, std::function<void(const Session&, uint64_t)> play) {
  if (!choices.chance("threads", 8)) {
    return [play = std::move(play)](const Session& session) { play(session, 0); };
  }
  const Devices devices = choices.chance("own_devices", 3) ? Devices::Own : Devices::Shared;
  return [devices, play = std::move(play)](const Session& session) {
    on_threads(session, devices, 3, play);
  };
}

}  // namespace tenon::conformance
