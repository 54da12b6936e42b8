#include "speed/processor.hpp"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

namespace tenon::conformance {
namespace {

/// Two loops on vectors of so many bytes. Each has `kChains` results that do not wait for one
/// another, which keeps every pipe busy and still fits the registers.
template <int kBytes, int kChains>
struct VectorLoops {
  typedef float Vector __attribute__((vector_size(kBytes), aligned(alignof(float))));
  static constexpr int64_t kLanes = kBytes / sizeof(float);

  /// Returns the number of operations.
  [[gnu::always_inline]] static double multiply_and_add() {
    constexpr int64_t kSteps = 1 << 22;
    Vector chains[kChains];
    for (int i = 0; i < kChains; ++i) {
      chains[i] = Vector{} + static_cast<float>(i);
    }
    for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 32
      for (int i = 0; i < kChains; ++i) {
        chains[i] = chains[i] * 0.999F + 0.37F;
      }
    }
    keep(chains);
    return 2.0 * kSteps * kChains * kLanes;
  }

  /// Reads several stretches side by side, which a core fetches faster than it does one. Returns
  /// the number of bytes.
  [[gnu::always_inline]] static double read(const float* values, int64_t count) {
    const int64_t stretch = count / kChains / kLanes * kLanes;
    Vector chains[kChains]{};
    for (int64_t at = 0; at < stretch; at += kLanes) {
#pragma GCC unroll 32
      for (int i = 0; i < kChains; ++i) {
        chains[i] += *reinterpret_cast<const Vector*>(values + i * stretch + at);
      }
    }
    keep(chains);
    return static_cast<double>(stretch * kChains * sizeof(float));
  }

  /// Without a use, the compiler would drop the work.
  [[gnu::always_inline]] static void keep(const Vector (&chains)[kChains]) {
#pragma GCC unroll 32
    for (int i = 0; i < kChains; ++i) {
      [[maybe_unused]] const volatile Vector kept = chains[i];
    }
  }
};

constexpr int kStretches = 4;

struct WidestLoops {
  double (*multiply_and_add)();
  double (*read)(const float* values, int64_t count);
};

#if defined(__x86_64__)
[[gnu::target("avx512f")]] double multiply_and_add_512() {
  return VectorLoops<64, 16>::multiply_and_add();
}
[[gnu::target("avx2,fma")]] double multiply_and_add_256() {
  return VectorLoops<32, 12>::multiply_and_add();
}
[[gnu::target("avx2")]] double read_256(const float* values, int64_t count) {
  return VectorLoops<32, kStretches>::read(values, count);
}

WidestLoops widest_loops() {
  if (__builtin_cpu_supports("avx512f")) {
    return {multiply_and_add_512, read_256};
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return {multiply_and_add_256, read_256};
  }
  return {VectorLoops<16, 12>::multiply_and_add, VectorLoops<16, kStretches>::read};
}
#else
WidestLoops widest_loops() {
  return {VectorLoops<16, 24>::multiply_and_add, VectorLoops<16, kStretches>::read};
}
#endif

/// The best rate of several rounds, in each of which all threads call `work` with their number.
/// That returns the amount of its work, which is the same for each.
template <class Work>
double best_rate(const Work& work) {
  using Clock = std::chrono::steady_clock;
  constexpr int kRounds = 8;
  const int count = processor_threads();
  std::vector<Clock::time_point> marks;
  marks.reserve(kRounds + 1);
  std::barrier meeting(count, [&]() noexcept { marks.push_back(Clock::now()); });
  std::vector<double> amounts(count);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < count; ++thread) {
    threads.emplace_back([&, thread] {
      meeting.arrive_and_wait();
      for (int round = 0; round < kRounds; ++round) {
        amounts[thread] = work(thread);
        meeting.arrive_and_wait();
      }
    });
  }
  threads.clear();
  double best = 0;
  for (int round = 0; round < kRounds; ++round) {
    const std::chrono::duration<double> taken = marks[round + 1] - marks[round];
    best = std::max(best, amounts[0] * count / taken.count());
  }
  return best;
}

}  // namespace

int processor_threads() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0
             ? CPU_COUNT(&allowed)
             : static_cast<int>(std::thread::hardware_concurrency());
}

double processor_bandwidth(uint64_t bytes) {
  // With small pages, translating addresses would be the limit.
  constexpr uint64_t kHugePage = 2 << 20;
  const int threads = processor_threads();
  const uint64_t part_bytes = std::max<uint64_t>(bytes / threads / kHugePage, 1) * kHugePage;
  const std::unique_ptr<float, void (*)(void*)> memory(
      static_cast<float*>(std::aligned_alloc(kHugePage, threads * part_bytes)), std::free);
  if (!memory) {
    throw std::bad_alloc();
  }
  madvise(memory.get(), threads * part_bytes, MADV_HUGEPAGE);

  const auto count = static_cast<int64_t>(part_bytes / sizeof(float));
  const auto part = [&](int thread) { return memory.get() + thread * count; };
  const double writing = best_rate([&](int thread) {
    std::memset(part(thread), 1, part_bytes);
    return static_cast<double>(part_bytes);
  });
  const double reading =
      best_rate([&](int thread) { return widest_loops().read(part(thread), count); });
  const double copying = best_rate([&](int thread) {
    std::memcpy(part(thread), part(thread) + count / 2, part_bytes / 2);
    return static_cast<double>(part_bytes);
  });
  return std::max({writing, reading, copying});
}

double processor_arithmetic() {
  return best_rate([](int) { return widest_loops().multiply_and_add(); });
}

}  // namespace tenon::conformance
