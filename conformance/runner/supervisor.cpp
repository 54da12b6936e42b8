#include "runner/supervisor.hpp"

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <numeric>
#include <thread>

#include "runner/shared_array.hpp"

namespace tenon::conformance {
namespace {

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

using Text = std::array<char, 8192>;

void put(Text& target, std::string_view source) {
  target[source.copy(target.data(), target.size() - 1)] = '\0';
}

/// A case's place in the memory that all processes share.
struct Slot {
  std::atomic<pid_t> worker;
  std::atomic<double> started;
  std::atomic<bool> done;
  Outcome outcome;
  double seconds;
  uint64_t round;
  Text message;

  void finish(Outcome result, std::string_view cause) {
    outcome = result;
    seconds = now() - started;
    put(message, cause);
    done = true;
  }
};

/// Takes each case that no other worker has, inside one GoogleTest test, until its device fails.
class Worker : public testing::EmptyTestEventListener {
 public:
  Worker(const Target& target, std::span<Text> identity) : target_(target), identity_(identity) {}

  void run(const Case& each, Slot& slot) {
    pid_t nobody = 0;
    if (!slot.worker.compare_exchange_strong(nobody, getpid())) {
      return;
    }
    slot.started = now();
    failures_.clear();
    std::optional<std::string> declined;
    try {
      each.body(session());
      explore(each, slot);
    } catch (const Unsupported& unsupported) {
      declined = unsupported.what();
    } catch (const std::exception& failure) {
      failures_ += failure.what();
    }
    const bool usable = session_ && session_->api.queue_finish(session_->queue.get()) == TENON_OK;
    take_error();
    if (!failures_.empty()) {
      slot.finish(Outcome::Failed, failures_);
    } else {
      slot.finish(declined ? Outcome::Unsupported : Outcome::Passed, declined.value_or(""));
    }
    if (!usable) {
      _exit(0);
    }
  }

  void OnTestPartResult(const testing::TestPartResult& part) override {
    failures_ += part.failed() ? sdk::text(part.summary(), "\n") : "";
  }

 private:
  /// How many rounds there are depends on the device's speed, so none of them has to be accepted.
  void explore(const Case& each, Slot& slot) {
    while (each.explores && !target_.choices && now() - slot.started < target_.explore_seconds) {
      try {
        each.generator(each.choices(target_, ++slot.round))(session());
      } catch (const Unsupported&) {
        continue;
      }
    }
  }

  const Session& session() {
    if (!session_) {
      session_ = std::make_unique<Session>(target_);
      const TenonPlugin& api = session_->api;
      const auto or_empty = [](const char* name) { return name != nullptr ? name : ""; };
      put(identity_[0], api.name);
      put(identity_[1], api.version);
      put(identity_[2], sdk::text(api.abi_major, ".", api.abi_minor));
      put(identity_[3], or_empty(session_->info.name));
      put(identity_[4], or_empty(session_->info.driver));
      put(identity_[5], session_->fixed_sizes ? "fixed" : "any");
    }
    return *session_;
  }

  const Target& target_;
  std::span<Text> identity_;
  std::unique_ptr<Session> session_;
  std::string failures_;
};

class CaseTest : public testing::Test {
 public:
  explicit CaseTest(std::function<void()> body) : body_(std::move(body)) {}
  void TestBody() override { body_(); }

 private:
  std::function<void()> body_;
};

/// Neighbouring cases tend to need the same kernel, which several workers would all compile at
/// once. Models and generated cases may need many kernels, so none of those is left for the end.
std::vector<size_t> running_order(const std::vector<Case>& cases, Limits limits) {
  std::vector<size_t> order(cases.size());
  std::iota(order.begin(), order.end(), 0);
  if (limits.jobs > 1 && !limits.stops_at_a_fault) {
    std::ranges::shuffle(order, Random(order.size()));
    std::ranges::stable_partition(
        order, [&](size_t i) { return cases[i].generator || cases[i].profile == Profile::Models; });
  }
  return order;
}

[[noreturn]] void work(const Target& target, const std::vector<Case>& cases,
                       std::span<const size_t> order, std::span<Slot> slots,
                       std::span<Text> identity) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  testing::InitGoogleTest();
  // The environment must not change which cases run, or write reports of its own.
  GTEST_FLAG_SET(filter, "*");
  unsetenv("GTEST_TOTAL_SHARDS");
  unsetenv("GTEST_SHARD_INDEX");
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  delete listeners.Release(listeners.default_xml_generator());
  auto* worker = new Worker(target, identity);
  listeners.Append(worker);
  const auto run_all = [&] {
    for (const size_t i : order) {
      worker->run(cases[i], slots[i]);
    }
  };
  testing::RegisterTest("conformance", "cases", nullptr, nullptr, __FILE__, __LINE__,
                        [&]() -> testing::Test* { return new CaseTest(run_all); });
  _exit(RUN_ALL_TESTS());
}

void skip_the_waiting(std::span<Slot> slots) {
  for (Slot& slot : slots) {
    if (pid_t nobody = 0; slot.worker.compare_exchange_strong(nobody, getpid())) {
      slot.started = now();
      slot.finish(Outcome::Skipped, "");
    }
  }
}

void settle_exit(std::span<Slot> slots, pid_t worker, int status, bool timed_out, double limit) {
  for (Slot& slot : slots) {
    if (slot.worker != worker || slot.done) {
      continue;
    }
    if (timed_out) {
      slot.finish(Outcome::TimedOut, sdk::text("no result within ", std::llround(limit), " s"));
    } else {
      slot.finish(Outcome::Crashed,
                  WIFSIGNALED(status)
                      ? sdk::text("the process died: ", strsignal(WTERMSIG(status)))
                      : sdk::text("the process exited with status ", WEXITSTATUS(status)));
    }
  }
}

}  // namespace

Results supervise(const Target& target, const std::vector<Case>& cases, Limits limits,
                  const std::function<void(size_t, const Result&)>& finished) {
  const SharedArray<Slot> shared(cases.size());
  const SharedArray<Text> identity(6);
  const std::span<Slot> slots = shared.elements;
  Results results{.identity = {}, .cases = std::vector<Result>(cases.size())};
  std::vector<bool> reported(cases.size());
  std::map<pid_t, bool> workers;  // and whether each was killed for its time
  size_t left = cases.size();
  while (left > 0 || !workers.empty()) {
    const auto waiting =
        std::ranges::count_if(slots, [](const Slot& slot) { return slot.worker == 0; });
    if (std::ssize(workers) < std::min<int64_t>(limits.jobs, waiting)) {
      const pid_t child = fork();
      if (child == 0) {
        work(target, cases, running_order(cases, limits), slots, identity.elements);
      }
      if (child < 0) {
        throw std::system_error(errno, std::generic_category(), "cannot start a child process");
      }
      workers[child] = false;
      continue;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    int status = 0;
    if (const pid_t ended = waitpid(-1, &status, WNOHANG); ended > 0) {
      settle_exit(slots, ended, status, workers[ended], limits.seconds_per_case);
      workers.erase(ended);
    }
    for (size_t i = 0; i < slots.size(); ++i) {
      Slot& slot = slots[i];
      if (slot.done && !reported[i]) {
        results.cases[i] = {slot.outcome, slot.seconds, slot.message.data(), slot.round};
        reported[i] = true;
        --left;
        finished(i, results.cases[i]);
        if (limits.stops_at_a_fault && is_fault(slot.outcome)) {
          skip_the_waiting(slots);
        }
      } else if (!slot.done && slot.started > 0 &&
                 now() - slot.started >
                     limits.seconds_per_case + (cases[i].explores ? target.explore_seconds : 0)) {
        workers[slot.worker] = true;
        kill(slot.worker, SIGKILL);
      }
    }
  }
  const auto name = [&](size_t i) { return std::string(identity.elements[i].data()); };
  results.identity = {name(0), name(1), name(2), name(3), name(4), name(5)};
  return results;
}

}  // namespace tenon::conformance
