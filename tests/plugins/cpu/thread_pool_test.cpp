#include "thread_pool.hpp"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <ctime>

namespace tenon::cpu {
namespace {

using namespace std::chrono_literals;

bool runs_each_task_once(ThreadPool& pool, int64_t count) {
  std::vector<int> runs(count);
  pool.run(count, [&](int64_t task, int) { ++runs[task]; });
  return std::ranges::count(runs, 1) == count;
}

/// Runs a task for each thread, which waits until all of them have started.
template <class Body>
bool on_all_threads(ThreadPool& pool, Body body) {
  std::atomic<int> started = 0;
  std::atomic<bool> met = true;
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  pool.run(pool.threads(), [&](int64_t, int thread) {
    body(thread);
    ++started;
    while (started < pool.threads() && met) {
      std::this_thread::yield();
      if (std::chrono::steady_clock::now() > deadline) {
        met = false;
      }
    }
  });
  return met;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int64_t count = 0; count < 300; ++count) {
      ASSERT_TRUE(runs_each_task_once(pool, count)) << count << " tasks on " << threads;
    }
  }
}

TEST(ThreadPool, GivesEachThreadItsOwnNumber) {
  ThreadPool pool(4);
  std::vector<int> uses(4);
  ASSERT_TRUE(on_all_threads(pool, [&](int thread) { ++uses[thread]; }));
  EXPECT_EQ(uses, std::vector<int>(4, 1));
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  ThreadPool pool(3);
  std::atomic<int> failures = 0;
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int job = 0; job < 2000; ++job) {
          failures += runs_each_task_once(pool, job % 17) ? 0 : 1;
        }
      });
    }
  }
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, SleepsWhenIdleAndWakesAgain) {
  ThreadPool pool(3);
  ASSERT_TRUE(on_all_threads(pool, [](int) {}));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
  EXPECT_TRUE(on_all_threads(pool, [](int) {}));
}

TEST(ThreadPool, LeavesItsThreadsUnpinned) {
  const auto allowed_processors = [] {
    cpu_set_t mask;
    return sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 0;
  };
  ThreadPool pool(2);
  for (int wakeup = 0; wakeup < 20; ++wakeup) {
    std::this_thread::sleep_for(2ms);
    std::vector<int> counts(2);
    ASSERT_TRUE(on_all_threads(pool, [&](int thread) { counts[thread] = allowed_processors(); }));
    EXPECT_EQ(counts[1], counts[0]);
  }
}

TEST(ThreadPool, JoinsItsThreadsWhenReleased) {
  struct Witness {
    std::atomic<int>* ended = nullptr;
    ~Witness() { ++*ended; }
  };
  std::atomic<int> ended = 0;
  {
    ThreadPool pool(4);
    ASSERT_TRUE(on_all_threads(pool, [&](int thread) {
      if (thread != 0) {
        thread_local const Witness witness{&ended};
      }
    }));
  }
  EXPECT_EQ(ended, 3);
}

TEST(ThreadPool, LeavesSignalsToTheApplicationButForItsOwnFaults) {
  const auto blocks = [](int signal) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    return sigismember(&mask, signal);
  };
  ThreadPool pool(3);
  std::vector<int> terminations(3);
  std::vector<int> faults(3);
  ASSERT_TRUE(on_all_threads(pool, [&](int thread) {
    terminations[thread] = blocks(SIGTERM);
    faults[thread] = blocks(SIGSEGV);
  }));
  EXPECT_EQ(terminations, (std::vector<int>{0, 1, 1}));
  EXPECT_EQ(faults, std::vector<int>(3, 0));
}

TEST(ThreadPool, WorksWithoutTheThreadsThatCannotStart) {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
  ThreadPool pool(4);
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&impossible);
  pthread_attr_destroy(&usual);

  EXPECT_EQ(pool.started_threads(), 1);
  EXPECT_TRUE(pool.refusal());
  EXPECT_TRUE(runs_each_task_once(pool, 100));
}

TEST(ThreadPool, RunsAndIsReleasedInAForkedChild) {
  for (const auto idle : {0ms, 50ms}) {  // its workers spin, or sleep
    auto pool = std::make_unique<ThreadPool>(3);
    ASSERT_TRUE(on_all_threads(*pool, [](int) {}));
    std::this_thread::sleep_for(idle);
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      alarm(20);
      const bool ran = runs_each_task_once(*pool, 100) && runs_each_task_once(*pool, 7);
      pool.reset();
      _exit(ran ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_TRUE(on_all_threads(*pool, [](int) {}));
  }
}

TEST(ThreadPool, IgnoresAndRestoresTheCallersRounding) {
  std::fesetround(FE_UPWARD);
  {
    ThreadPool pool(3);
    const DefaultFloatMode mode;
    std::vector<int> modes(3, FE_UPWARD);
    EXPECT_TRUE(on_all_threads(pool, [&](int thread) { modes[thread] = std::fegetround(); }));
    EXPECT_EQ(modes, std::vector<int>(3, FE_TONEAREST));
  }
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace tenon::cpu
