// What is released comes back: device memory, host memory, threads and file descriptors.
#include <malloc.h>
#include <unistd.h>

#include <chrono>
#include <fstream>

#include "cases/cases.hpp"
#include "harness/bound.hpp"

namespace tenon::conformance {
namespace {

using Cycle = std::function<void()>;

struct Holdings {
  int64_t resident_bytes = 0;
  int64_t free_device_bytes = 0;  // 0 if the plugin does not say
  int64_t threads = 0;
  int64_t descriptors = 0;

  static Holdings now(const Session& session) {
    malloc_trim(0);
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    const auto entries = [](const char* folder) {
      return std::distance(std::filesystem::directory_iterator(folder), {});
    };
    uint64_t free_bytes = 0;
    const auto* memory =
        session.find_extension<TenonMemoryExtension>(TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION);
    if (memory != nullptr && memory->free_bytes(session.device.get(), &free_bytes) != TENON_OK) {
      take_error();
    }
    return {pages * getpagesize(), static_cast<int64_t>(free_bytes), entries("/proc/self/task"),
            entries("/proc/self/fd")};
  }
};

/// Pools and caches may grow for a while, so only what grows in each of several rounds is a leak.
/// A round has `most` cycles, or as many as a slow device does in half a second.
void expect_no_growth(const Session& session, const Cycle& cycle, int64_t most,
                      int64_t bytes_a_cycle) {
  constexpr int kRounds = 5;
  constexpr int64_t kNoiseBytes = 128 << 10;
  std::string leak;
  Holdings before = Holdings::now(session);
  for (int round = 0; round < kRounds; ++round) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
    int64_t cycles = 0;
    for (; cycles < most && (cycles < 3 || std::chrono::steady_clock::now() < end); ++cycles) {
      cycle();
    }
    check(session.api.queue_finish(session.queue.get()), "queue_finish");
    const Holdings after = Holdings::now(session);
    const int64_t bytes = after.resident_bytes - before.resident_bytes;
    // Other processes take device memory too, but not this much again and again.
    const int64_t on_device = (before.free_device_bytes - after.free_device_bytes) / cycles;
    if (bytes_a_cycle > 1 << 20 && on_device > bytes_a_cycle && on_device < 3 * bytes_a_cycle) {
      leak = text(on_device, " bytes of the device's memory");
    } else if (bytes > kNoiseBytes + cycles * bytes_a_cycle) {
      leak = text(bytes / cycles, " bytes of the host's memory");
    } else if (after.threads - before.threads >= cycles) {
      leak = "a thread";
    } else if (after.descriptors - before.descriptors >= cycles) {
      leak = "a file descriptor";
    } else {
      return;
    }
    before = after;
  }
  throw Failure(text("each time, the process keeps ", leak, " that it has released"));
}

/// Something that uses a buffer, whose own handle is released right after.
using Use = std::function<void(const Session&, Prepared&, Owned<TenonBuffer>)>;

void buffers_come_back(const Session& session, const Use& use) {
  Prepared counter(session, counter_request());
  const auto cycle = [&](uint64_t bytes, uint64_t touched) {
    Owned<TenonBuffer> buffer = session.allocate(bytes);
    check(session.api.fill(session.queue.get(), {buffer.get(), 0}, 1, touched), "fill");
    use(session, counter, std::move(buffer));
    check(session.api.queue_finish(session.queue.get()), "queue_finish");
  };
  // Sizes differ, so a pool that only keeps what it has for the same size again counts as a leak.
  for (const uint64_t least : {uint64_t{16} << 10U, uint64_t{8} << 20U}) {
    uint64_t bytes = least;
    const auto next = [&] {
      bytes += 256;
      cycle(bytes, bytes);
    };
    expect_no_growth(session, next, least > 1 << 20 ? 16 : 256, static_cast<int64_t>(least / 2));
  }
  // Not every device says what is free. So more than all its memory is taken, in turn, if that is
  // quick.
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const uint64_t part = std::min(session.info.max_allocation_bytes, session.info.memory_bytes / 64);
  for (uint64_t taken = 0;
       taken < session.info.memory_bytes / 4 * 5 && std::chrono::steady_clock::now() < end;
       taken += part) {
    try {
      cycle(part, 4);
    } catch (const Failure& failure) {
      throw Failure(
          text("after buffers of ", taken, " bytes were made and released, ", failure.what()));
    }
  }
}

Bound bound_to(Prepared& counter, TenonBuffer* buffer) {
  return {counter, {{buffer, 0}, {buffer, 0}}};
}

const std::map<std::string, Use>& uses_of_a_buffer() {
  static const std::map<std::string, Use> uses{
      {"idle", [](const Session& session, Prepared&,
                  Owned<TenonBuffer> buffer) { session.download(buffer.get(), 4); }},
      {"launched",
       [](const Session& session, Prepared& counter, Owned<TenonBuffer> buffer) {
         const Bound step = bound_to(counter, buffer.get());
         buffer.reset();
         session.launch(session.queue.get(), step.at());
       }},
      {"replayed",
       [](const Session& session, Prepared& counter, Owned<TenonBuffer> buffer) {
         if (const auto replay = session.record({bound_to(counter, buffer.get()).at()})) {
           session.launch(session.queue.get(), replay.get());
         }
       }},
      {"on_a_released_queue", [](const Session& session, Prepared&, Owned<TenonBuffer> buffer) {
         const auto other = session.create_queue();
         check(session.api.queue_wait(other.get(), session.record(session.queue.get()).get()),
               "queue_wait");
         check(session.api.copy(other.get(), {buffer.get(), 4}, {buffer.get(), 0}, 4), "copy");
         check(session.api.queue_wait(session.queue.get(), session.record(other.get()).get()),
               "queue_wait");
       }}};
  return uses;
}

/// Things that hold only the host's memory, and little of it.
void objects_come_back(const Session& session, const std::string& kind) {
  Prepared counter(session, counter_request());
  const auto cell = session.upload(Bytes(4096));
  const Bound step = bound_to(counter, cell.get());
  TenonQueue* queue = session.queue.get();
  const Bytes page(4096);
  const std::map<std::string, Cycle> cycles{
      {"bindings", [&] { bound_to(counter, cell.get()); }},
      {"kernels", [&] { session.prepare(counter.request_at({})); }},
      {"replays", [&] { session.record({step.at(), step.at()}); }},
      {"events", [&] { check(session.api.event_wait(session.record(queue).get()), "event_wait"); }},
      {"queues", [&] { session.create_queue(); }},
      {"work",
       [&] {
         check(session.api.write(queue, {cell.get(), 0}, page.data(), page.size()), "write");
         session.launch(queue, step.at());
         session.download(cell.get(), page.size());
       }},
      {"devices", [&] { Session(session.target).upload(Bytes(4 << 20)); }}};
  // Some drivers keep a little of each context for themselves.
  const int64_t allowed = kind == "devices" ? 2 << 20 : 24;
  expect_no_growth(session, cycles.at(kind), kind == "devices" ? 8 : 20'000, allowed);
}

}  // namespace

void add_leak_cases(Catalog& catalog) {
  for (const auto& [name, use] : uses_of_a_buffer()) {
    catalog.add(Profile::Base, "leaks/buffers/" + name,
                [use = use](const Session& session) { buffers_come_back(session, use); });
  }
  for (const char* kind :
       {"bindings", "kernels", "replays", "events", "queues", "work", "devices"}) {
    catalog.add(Profile::Base, text("leaks/", kind),
                [=](const Session& session) { objects_come_back(session, kind); });
  }
}

}  // namespace tenon::conformance
