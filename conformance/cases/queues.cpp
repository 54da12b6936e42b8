// Order, events, lifetimes and threads.
#include <gtest/gtest.h>

#include "cases/cases.hpp"
#include "harness/trial.hpp"

namespace tenon::conformance {
namespace {

void runs_in_order(const Session& session) {
  const TenonPlugin& api = session.api;
  TenonQueue* queue = session.queue.get();
  const auto cell = session.allocate(4096);
  const auto history = session.allocate(200);
  Bytes expected;
  session.occupy(queue);
  for (uint8_t step = 0; step < 200; ++step) {
    const Bytes content(4096, step);
    check(step % 2 == 0 ? api.write(queue, {cell.get(), 0}, content.data(), content.size())
                        : api.fill(queue, {cell.get(), 0}, step, content.size()),
          "write or fill");
    check(api.copy(queue, {history.get(), step}, {cell.get(), 4095}, 1), "copy");
    expected.push_back(step);
  }
  EXPECT_EQ(session.download(history.get(), 200), expected);
}

enum class Wait { OnQueue, OnHost, Finish };

void work_is_seen_after_a_wait(const Session& session, Wait wait) {
  Trial trial(session, affine_problem(100003), 1);
  const auto binding = trial.bind_default();
  const auto producer = session.create_queue();
  for (int round = 0; round < 3; ++round) {
    trial.load();
    check(session.api.queue_finish(session.queue.get()), "queue_finish");
    session.occupy(producer.get());
    trial.launch(producer.get(), binding.get());
    if (wait == Wait::Finish) {
      // No event here: recording one may submit batched work that queue_finish would have missed.
      check(session.api.queue_finish(producer.get()), "queue_finish");
    } else {
      const auto event = session.record(producer.get());
      check(wait == Wait::OnQueue ? session.api.queue_wait(session.queue.get(), event.get())
                                  : session.api.event_wait(event.get()),
            "waiting");
    }
    trial.verify();
  }
}

void an_event_can_be_waited_for_again(const Session& session) {
  const auto idle = session.create_queue();
  const auto event = session.record(idle.get());
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(session.api.event_wait(event.get()), TENON_OK);
    EXPECT_EQ(session.api.queue_wait(idle.get(), event.get()), TENON_OK);
    EXPECT_EQ(session.api.queue_finish(idle.get()), TENON_OK);
  }
}

void work_keeps_its_buffers(const Session& session) {
  const auto target = session.allocate(1 << 20);
  session.occupy(session.queue.get());
  auto source = session.upload(Bytes(1 << 20, 3));
  check(session.api.copy(session.queue.get(), {target.get(), 0}, {source.get(), 0}, 1 << 20),
        "copy");
  source.reset();
  const auto other = session.create_queue();
  const auto successor = session.allocate(1 << 20);
  check(session.api.fill(other.get(), {successor.get(), 0}, 7, 1 << 20), "fill");
  check(session.api.queue_finish(other.get()), "queue_finish");
  EXPECT_TRUE(session.download(target.get(), 1 << 20) == Bytes(1 << 20, 3));
}

void work_outlives_its_handles(const Session& session) {
  Trial trial(session, affine_problem(5000), 2);
  auto binding = trial.bind_default();
  trial.load();
  check(session.api.queue_finish(session.queue.get()), "queue_finish");
  auto queue = session.create_queue();
  session.occupy(queue.get());
  trial.launch(queue.get(), binding.get());
  const auto event = session.record(queue.get());
  binding.reset();
  queue.reset();
  check(session.api.event_wait(event.get()), "event_wait");
  trial.verify();
}

void objects_outlive_their_device(const Session& shared) {
  Session session(shared.target);
  Trial trial(session, affine_problem(300), 3);
  const auto binding = trial.bind_default();
  session.instance.reset();
  session.device.reset();
  trial.load();
  trial.launch(session.queue.get(), binding.get());
  trial.verify();
}

void opens_again_and_again(const Session& shared) {
  for (uint64_t i = 0; i < 5; ++i) {
    run_problem(Session(shared.target), affine_problem(64), i);
  }
}

void refuses_bad_launches(const Session& session) {
  Problem p;
  const sdk::Dim count = p.symbol({4, 1 << 20, 4}, {8});
  const int32_t x = p.input(kF32, {count});
  p.map({x}, {p.output(kF32, {count})}, [](auto&, const Terms& in) { return Terms{-in[0]}; });
  Trial trial(session, session.fixed_sizes ? p.fixed_at(0) : p, 4);
  const auto binding = trial.bind_default();
  trial.load();
  TenonQueue* queue = session.queue.get();
  for (const int64_t value : {0, 6, 1 << 20, 1 << 21}) {
    EXPECT_EQ(session.api.launch(queue, binding.get(), &value, 1), TENON_INVALID_ARGUMENT) << value;
    EXPECT_NE(take_error(), "");
  }
  if (!session.fixed_sizes) {
    EXPECT_EQ(session.api.launch(queue, binding.get(), nullptr, 0), TENON_INVALID_ARGUMENT);
  }
  trial.launch(queue, binding.get());
  trial.verify();
}

void threads_share_a_device(const Session& shared) {
  Problem problem;
  multiply(problem, problem.input(kF32, {33, 64}), problem.input(kF32, {65, 64}));
  const sdk::AbiRequest request(problem.request);
  const sdk::Candidate candidate = shared.propose(request.get())[0];
  const Kernel kernel = shared.prepare(request.get(), candidate, candidate.default_schedule());
  on_threads(shared, Devices::Shared, 4, [&](const Session& session, uint64_t thread) {
    Trial trial(session, problem, thread);
    for (int round = 0; round < 20; ++round) {
      const auto binding = round % 2 == 0 ? trial.bind(kernel) : trial.bind_default();
      trial.load();
      trial.launch(session.queue.get(), binding.get());
      trial.verify();
    }
  });
}

void threads_open_their_own(const Session& shared) {
  on_threads(shared, Devices::Own, 4, [](const Session& session, uint64_t thread) {
    run_problem(session, affine_problem(70001), thread);
  });
}

}  // namespace

void add_queue_cases(Catalog& catalog) {
  const Profile base = Profile::Base;
  catalog.add(base, "contract/queues/order", runs_in_order);
  catalog.add(base, "contract/queues/finish",
              [](const Session& session) { work_is_seen_after_a_wait(session, Wait::Finish); });
  catalog.add(base, "contract/queues/bad_launches", refuses_bad_launches);
  catalog.add(base, "contract/events/across_queues",
              [](const Session& session) { work_is_seen_after_a_wait(session, Wait::OnQueue); });
  catalog.add(base, "contract/events/on_the_host",
              [](const Session& session) { work_is_seen_after_a_wait(session, Wait::OnHost); });
  catalog.add(base, "contract/events/again", an_event_can_be_waited_for_again);
  catalog.add(base, "contract/lifetimes/buffers", work_keeps_its_buffers);
  catalog.add(base, "contract/lifetimes/binding_and_queue", work_outlives_its_handles);
  catalog.add(base, "contract/lifetimes/device", objects_outlive_their_device);
  catalog.add(base, "contract/lifetimes/reopening", opens_again_and_again);
  catalog.add(base, "contract/threads/one_device", threads_share_a_device);
  catalog.add(base, "contract/threads/own_devices", threads_open_their_own);
}

}  // namespace tenon::conformance
