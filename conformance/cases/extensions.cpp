// Each extension that a plugin offers. Packing is also tried in every case that has a constant.
#include <gtest/gtest.h>

#include <chrono>
#include <cstring>
#include <future>
#include <numeric>

#include "cases/cases.hpp"
#include "harness/bound.hpp"
#include "harness/trial.hpp"
#include "tenon/abi/pinning.h"
#include "tenon/sdk/sized.hpp"

namespace tenon::conformance {
namespace {

/// Throws Unsupported if the plugin has no replays.
Owned<TenonReplay> replay_of(const Session& session, const std::vector<Launch>& launches) {
  Owned<TenonReplay> replay = session.record(launches);
  if (!replay) {
    throw Unsupported("the plugin records no replay");
  }
  return replay;
}

void replay_matches_launches(const Session& session) {
  Problem product;
  const sdk::Dim rows = product.symbol({1, 64, 1}, {19});
  multiply(product, product.input(kF32, {rows, 96}), product.input(kF32, {50, 96}));
  Trial first(session, session.fixed_sizes ? product.fixed_at(0) : product, 1);
  Trial second(session, affine_problem(777), 2);
  auto first_binding = first.bind_default();
  auto second_binding = second.bind_default();
  first.load();
  first.launch(session.queue.get(), first_binding.get());
  const std::vector<Bytes> launched = first.verify();

  auto replay =
      replay_of(session, {{first_binding.get(), first.launches()[0]}, {second_binding.get(), {}}});
  first_binding.reset();
  second_binding.reset();
  for (int round = 0; round < 3; ++round) {
    first.load();
    second.load();
    session.launch(session.queue.get(), replay.get());
    if (round == 2) {
      replay.reset();
    }
    EXPECT_TRUE(first.verify() == launched) << "the replay gave other bits than the launch";
    second.verify();
  }
}

void replay_advances_state_once_a_launch(const Session& session) {
  Prepared counter(session, counter_request());
  const auto state = session.upload(Bytes(4));
  const Bound step(counter, {{state.get(), 0}, {state.get(), 0}});
  const auto replay = replay_of(session, std::vector(10, step.at()));
  for (uint8_t count = 0; count < 50; count += 10) {
    EXPECT_EQ(session.download(state.get(), 4), (Bytes{count, 0, 0, 0}));
    session.launch(session.queue.get(), replay.get());
  }
}

void replay_may_be_empty(const Session& session) {
  session.launch(session.queue.get(), replay_of(session, {}).get());
  EXPECT_EQ(session.api.queue_finish(session.queue.get()), TENON_OK);
}

void timestamps_keep_time(const Session& session) {
  const auto& extension = session.extension<TenonTimestampExtension>(TENON_TIMESTAMP_EXTENSION,
                                                                     TENON_TIMESTAMP_VERSION);
  const auto stamp = [&] {
    TenonEvent* event = nullptr;
    check(extension.record(session.queue.get(), &event), "recording a timestamp");
    return Owned<TenonEvent>(event, session.api.event_release);
  };
  const auto begun = std::chrono::steady_clock::now();
  const auto start = stamp();
  check(session.api.event_wait(start.get()), "event_wait");
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const auto end = stamp();
  double seconds = -1;
  check(extension.elapsed(start.get(), end.get(), &seconds), "elapsed");
  const std::chrono::duration<double> outer = std::chrono::steady_clock::now() - begun;
  EXPECT_GE(seconds, 0.018);
  EXPECT_LE(seconds, outer.count() * 1.1);

  // A stamp follows the queue's work, and does not note when it was submitted.
  const auto buffer = session.allocate(64 << 20);
  const auto before = stamp();
  for (uint8_t i = 0; i < 16; ++i) {
    check(session.api.fill(session.queue.get(), {buffer.get(), 0}, i, 64 << 20), "fill");
  }
  check(extension.elapsed(before.get(), stamp().get(), &seconds), "elapsed");
  EXPECT_GE(seconds, 2e-5) << "no device fills 1 GiB in this time";
  check(extension.elapsed(start.get(), end.get(), &seconds), "elapsed");
  EXPECT_LE(seconds, outer.count() * 1.1) << "later stamps changed earlier ones";
}

/// A tuner never tries what an estimate declines or puts past a limit.
void estimates_agree_with_prepare(const Session& session) {
  const auto& extension =
      session.extension<TenonEstimateExtension>(TENON_ESTIMATE_EXTENSION, TENON_ESTIMATE_VERSION);
  Problem problem;
  multiply(problem, problem.input(kF16, {200, 256}), problem.input(kF16, {300, 256}));
  problem.finish();
  const sdk::AbiRequest abi(problem.request);
  for (const sdk::Candidate& candidate : session.propose(abi.get())) {
    const sdk::Schedule schedule = candidate.default_schedule();
    auto estimate = sdk::sized<TenonEstimate>();
    ASSERT_EQ(
        extension.estimate(session.device.get(), abi.get(), candidate.id.c_str(), schedule.data(),
                           static_cast<uint32_t>(schedule.size()), nullptr, 0, &estimate),
        TENON_OK)
        << "the default schedule of " << candidate.id << ": " << take_error();
    EXPECT_GT(estimate.cube_count, 0U) << candidate.id;
    EXPECT_LE(estimate.cube_size, session.info.max_units_per_cube) << candidate.id;
    EXPECT_LE(estimate.shared_bytes, session.info.shared_memory_bytes) << candidate.id;
  }
}

void temperature_is_plausible(const Session& session) {
  const auto& extension = session.extension<TenonTemperatureExtension>(TENON_TEMPERATURE_EXTENSION,
                                                                       TENON_TEMPERATURE_VERSION);
  double celsius = kNan;
  const TenonStatus status = extension.read(session.device.get(), &celsius);
  if (status == TENON_UNAVAILABLE) {
    throw Unsupported(take_error());
  }
  check(status, "read");
  EXPECT_TRUE(celsius > -60 && celsius < 150) << celsius << " degrees Celsius";
}

void free_memory_is_plausible(const Session& session) {
  const auto& extension =
      session.extension<TenonMemoryExtension>(TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION);
  uint64_t bytes = UINT64_MAX;
  const TenonStatus status = extension.free_bytes(session.device.get(), &bytes);
  if (status == TENON_UNAVAILABLE) {
    throw Unsupported(take_error());
  }
  check(status, "free_bytes");
  EXPECT_LE(bytes, session.info.memory_bytes);
  EXPECT_GT(bytes, 0U);
}

void pinned_memory_is_copied(const Session& session) {
  constexpr uint64_t kBytes = 300'001;
  constexpr uint64_t kSkipped = 7;
  const auto& pinning =
      session.extension<TenonPinningExtension>(TENON_PINNING_EXTENSION, TENON_PINNING_VERSION);
  TenonBuffer* made = nullptr;
  void* address = nullptr;
  check(pinning.create(session.device.get(), kSkipped + kBytes, &made, &address), "create");
  Owned<TenonBuffer> source(made, session.api.buffer_release);
  Bytes content(kBytes);
  std::iota(content.begin(), content.end(), uint8_t{1});
  std::memcpy(static_cast<std::byte*>(address) + kSkipped, content.data(), kBytes);
  const auto target = session.allocate(kBytes);
  check(session.api.copy(session.queue.get(), {target.get(), 0}, {made, kSkipped}, kBytes), "copy");
  source.reset();
  EXPECT_TRUE(session.download(target.get(), kBytes) == content);
}

/// Only the device's own API could make memory or a stream, so the plugin is handed back its own.
void own_memory_and_stream_come_back(const Session& session) {
  const auto& external =
      session.extension<TenonExternalExtension>(TENON_EXTERNAL_EXTENSION, TENON_EXTERNAL_VERSION);
  const auto whole = session.upload(Bytes(1024));
  void* address = nullptr;
  check(external.address(whole.get(), &address), "address");
  TenonBuffer* wrapped = nullptr;
  check(
      external.wrap_memory(session.device.get(), static_cast<char*>(address) + 512, 256, &wrapped),
      "wrap_memory");
  Owned<TenonBuffer> part(wrapped, session.api.buffer_release);

  void* stream = nullptr;
  TenonQueue* same = nullptr;
  if (const TenonStatus status = external.stream(session.queue.get(), &stream);
      status != TENON_DECLINED) {
    check(status, "stream");
    check(external.wrap_stream(session.device.get(), stream, &same), "wrap_stream");
  }
  take_error();
  Owned<TenonQueue> other(same, session.api.queue_release);
  check(session.api.fill(other ? other.get() : session.queue.get(), {part.get(), 0}, 7, 256),
        "fill");
  Bytes expected(1024);
  std::memset(&expected[512], 7, 256);
  EXPECT_TRUE(session.download(whole.get(), 1024) == expected)
      << "work on the wrapped memory did not arrive in order";
  other.reset();
  part.reset();
  EXPECT_TRUE(session.download(whole.get(), 1024) == expected)
      << "releasing took what was the caller's";
}

void failure_reaches_every_waiter(const Session& session) {
  const auto& faults =
      session.extension<TenonFaultExtension>(TENON_FAULT_EXTENSION, TENON_FAULT_VERSION);
  const TenonPlugin& api = session.api;
  const auto buffer = session.upload(Bytes(16));
  const auto other = session.create_queue();
  const auto reached = session.record(session.queue.get());
  const auto elsewhere = session.record(other.get());
  check(api.event_wait(reached.get()), "event_wait");
  session.download(buffer.get(), 16);
  faults.submit(session.queue.get());
  TenonEvent* recorded = nullptr;
  if (api.event_record(session.queue.get(), &recorded) == TENON_OK) {
    const Owned<TenonEvent> event(recorded, api.event_release);
    EXPECT_EQ(std::async(std::launch::async, api.event_wait, recorded).get(), TENON_DEVICE_FAILED);
  }
  Bytes target(16);
  for (TenonQueue* queue : {session.queue.get(), other.get(), session.queue.get()}) {
    check_refused(api.queue_finish(queue), TENON_DEVICE_FAILED, "queue_finish");
    check_refused(api.read(queue, target.data(), {buffer.get(), 0}, 16), TENON_DEVICE_FAILED,
                  "read");
  }
  for (TenonEvent* event : {reached.get(), elsewhere.get()}) {
    check_refused(api.event_wait(event), TENON_DEVICE_FAILED, "a wait for an earlier event");
  }
  if (TenonQueue* made = nullptr; api.queue_create(session.device.get(), &made) == TENON_OK) {
    const Owned<TenonQueue> later(made, api.queue_release);
    check_refused(api.queue_finish(made), TENON_DEVICE_FAILED, "queue_finish on a new queue");
  }
}

}  // namespace

void add_extension_cases(Catalog& catalog) {
  const Profile optional = Profile::Optional;
  catalog.add(optional, "extensions/replay/same_bits", replay_matches_launches);
  catalog.add(optional, "extensions/replay/state", replay_advances_state_once_a_launch);
  catalog.add(optional, "extensions/replay/empty", replay_may_be_empty);
  catalog.add(optional, "extensions/timestamps", timestamps_keep_time);
  catalog.add(optional, "extensions/estimates", estimates_agree_with_prepare);
  catalog.add(optional, "extensions/temperature", temperature_is_plausible);
  catalog.add(optional, "extensions/memory", free_memory_is_plausible);
  catalog.add(optional, "extensions/pinning", pinned_memory_is_copied);
  catalog.add(optional, "extensions/external", own_memory_and_stream_come_back);
  catalog.add(optional, "extensions/faults/sticky", failure_reaches_every_waiter);
}

}  // namespace tenon::conformance
