// More calls without a wait, and more objects alive, than any ring, pool or table has room for.
#include "cases/cases.hpp"
#include "harness/bound.hpp"
#include "harness/content.hpp"

namespace tenon::conformance {
namespace {

/// Just past a count that drivers and plugins often stop at.
constexpr int32_t kPast8Bits = 260;
constexpr int32_t kPast12Bits = 4100;
constexpr int32_t kPast16Bits = 65600;

std::vector<TenonRegion> in_place(TenonBuffer* buffer, uint64_t offset = 0) {
  return {{buffer, offset}, {buffer, offset}};
}

struct Counter {
  explicit Counter(const Session& session)
      : prepared(session, counter_request()),
        cell(session.upload(Bytes(4))),
        step(prepared, in_place(cell.get())) {}

  void expect(int32_t count) const {
    expect_content(prepared.session(), cell.get(), std::vector{count});
  }

  Prepared prepared;
  Owned<TenonBuffer> cell;
  Bound step;
};

void launches_without_a_wait(const Session& session) {
  const Counter counter(session);
  session.occupy(session.queue.get());
  for (int32_t i = 0; i < kPast16Bits; ++i) {
    session.launch(session.queue.get(), counter.step.at());
  }
  counter.expect(kPast16Bits);
}

/// Each launch has symbols of its own, which must last until it runs.
void symbols_without_a_wait(const Session& session) {
  Problem p;
  p.symbol({0, kPast12Bits, 1}, {0});
  const int32_t before = p.input(kI32, {1});
  const int32_t after = p.output(kI32, {1});
  p[after].alias = before;
  p.map({before}, {after}, [](sdk::ExpressionBuilder& b, const Terms& in) {
    return Terms{in[0] * 31 + cast(b.symbol(0), kI32)};
  });
  Bound::Sizes sizes;
  for (int64_t i = 0; i < (session.fixed_sizes ? 7 : kPast12Bits); ++i) {
    sizes.push_back({i});
  }
  Prepared prepared(session, p.request);
  const auto cell = session.upload(Bytes(4));
  const Bound step(prepared, in_place(cell.get()), sizes);
  std::vector<Launch> launches;
  uint32_t hash = 0;
  session.occupy(session.queue.get());
  for (const std::vector<int64_t>& symbols : sizes) {
    session.launch(session.queue.get(), launches.emplace_back(step.at(symbols)));
    hash = hash * 31 + static_cast<uint32_t>(symbols[0]);
  }
  expect_content(session, cell.get(), std::vector{hash});
  if (const auto replay = session.record(launches)) {
    check(session.api.fill(session.queue.get(), {cell.get(), 0}, 0, 4), "fill");
    session.launch(session.queue.get(), replay.get());
    expect_content(session, cell.get(), std::vector{hash});
  }
}

void transfers_without_a_wait(const Session& session) {
  const TenonPlugin& api = session.api;
  TenonQueue* queue = session.queue.get();
  const Bytes source = noise(size_t{3} * kPast12Bits, 1);
  const auto on_device = session.upload(source);
  const auto target = session.upload(Bytes(source.size()));
  session.occupy(queue);
  for (uint64_t at = 0; at < source.size(); at += 3) {
    check(api.write(queue, {target.get(), at}, &source[at], 1), "write");
    check(api.fill(queue, {target.get(), at + 1}, source[at + 1], 1), "fill");
    check(api.copy(queue, {target.get(), at + 2}, {on_device.get(), at + 2}, 1), "copy");
  }
  expect_content(session, target.get(), source);
}

void many_replays(const Session& session) {
  const Counter counter(session);
  std::vector<Owned<TenonReplay>> replays;
  replays.reserve(kPast8Bits);
  for (int32_t i = 0; i < kPast8Bits; ++i) {
    replays.push_back(session.record(std::vector(i % 7 + 1, counter.step.at())));
    if (!replays.back()) {
      throw Unsupported("the plugin records no replay");
    }
  }
  int32_t count = 0;
  session.occupy(session.queue.get());
  for (int32_t i = 0; i < kPast12Bits; ++i) {
    const int32_t number = i < 2 * kPast8Bits ? i % kPast8Bits : 0;
    session.launch(session.queue.get(), replays[number].get());
    count += number % 7 + 1;
  }
  counter.expect(count);
}

void many_buffers_and_bindings(const Session& session) {
  Prepared prepared(session, counter_request());
  std::vector<Owned<TenonBuffer>> cells;
  std::vector<Bound> steps;
  for (int32_t i = 0; i < kPast12Bits; ++i) {
    cells.push_back(upload(session, std::vector{i}));
    steps.emplace_back(prepared, in_place(cells.back().get()));
  }
  const auto all = session.allocate(sizeof(int32_t) * kPast12Bits);
  std::vector<int32_t> expected;
  for (const Bound& step : steps) {
    session.launch(session.queue.get(), step.at());
  }
  for (const Owned<TenonBuffer>& cell : cells) {
    check(
        session.api.copy(session.queue.get(), {all.get(), 4 * expected.size()}, {cell.get(), 0}, 4),
        "copy");
    expected.push_back(static_cast<int32_t>(expected.size()) + 1);
  }
  expect_content(session, all.get(), expected);
}

/// The first must still run when the last has been prepared.
void many_kernels(const Session& session) {
  constexpr int32_t kDifferent = 66;
  const auto cells = session.upload(Bytes(size_t{256} * kPast8Bits));
  std::vector<Bound> steps;
  std::vector<int32_t> expected(size_t{64} * kPast8Bits);
  for (int32_t i = 0; i < kPast8Bits; ++i) {
    Prepared prepared(session, counter_request(i % kDifferent + 1));
    steps.emplace_back(prepared, in_place(cells.get(), uint64_t{256} * i));
    expected[size_t{64} * i] = i % kDifferent + 1;
  }
  for (const Bound& step : steps) {
    session.launch(session.queue.get(), step.at());
  }
  expect_content(session, cells.get(), expected);
}

/// A count goes round many queues, and each waits for the event of the one before.
void many_queues_and_events(const Session& session) {
  const Counter counter(session);
  std::vector<Owned<TenonQueue>> queues(66);
  std::ranges::generate(queues, [&] { return session.create_queue(); });
  std::vector<Owned<TenonEvent>> events;
  session.occupy(session.queue.get());
  events.push_back(session.record(session.queue.get()));
  for (int32_t i = 0; i < 4 * kPast8Bits; ++i) {
    TenonQueue* queue = queues[i % queues.size()].get();
    check(session.api.queue_wait(queue, events.back().get()), "queue_wait");
    session.launch(queue, counter.step.at());
    events.push_back(session.record(queue));
  }
  check(session.api.event_wait(events.back().get()), "event_wait");
  counter.expect(4 * kPast8Bits);
  for (const Owned<TenonEvent>& event : events) {
    check(session.api.event_wait(event.get()), "event_wait");
  }
}

}  // namespace

sdk::Request counter_request(int32_t step, int64_t count) {
  Problem p;
  const int32_t before = p.with_role(p.input(kI32, {count}), TENON_ROLE_STATE);
  const int32_t after = p.with_role(p.output(kI32, {count}), TENON_ROLE_STATE);
  p[after].alias = before;
  p.map({before}, {after}, [=](auto&, const Terms& in) { return Terms{in[0] + step}; });
  return p.request;
}

void add_quantity_cases(Catalog& catalog) {
  const Profile base = Profile::Base;
  catalog.add(base, "many/kernels", many_kernels);
  catalog.add(base, "many/launches", launches_without_a_wait);
  catalog.add(base, "many/symbols", symbols_without_a_wait);
  catalog.add(base, "many/transfers", transfers_without_a_wait);
  catalog.add(base, "many/buffers_and_bindings", many_buffers_and_bindings);
  catalog.add(base, "many/queues_and_events", many_queues_and_events);
  catalog.add(Profile::Optional, "many/replays", many_replays);
}

}  // namespace tenon::conformance
