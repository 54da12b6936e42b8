// The scheduler and the prefix cache, on a stand-in for the device. Each row of its caches holds a
// hash of the text up to that token, so a run notices any page or state that is not its own.
#include "engine/scheduler.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <random>

namespace tenon::models {
namespace {

constexpr int64_t kContext = 300;
constexpr int64_t kChunk = 48;

uint64_t extended(uint64_t hash, int32_t token) { return hash * 1000003 + token + 1; }

struct Job {
  Sequence sequence;
  int64_t length;  // at which it ends
};

class Simulation {
 public:
  Simulation(const RunLimits& limits, const PrefixCache::Sizes& sizes)
      : scheduler(limits, kContext,
                  PrefixCache(sizes, std::bind_front(&Simulation::copy_page, this))),
        limits_(limits),
        window_(sizes.window),
        rows_(sizes.pages * kPageTokens),
        window_rows_(sizes.window_pages * kPageTokens),
        states_(sizes.slots) {}

  Sequence& submit(std::vector<int32_t> prompt, int64_t answer, bool repeats = false) {
    const int64_t count = std::ssize(prompt);
    Job& job = jobs.emplace_back(Job{{++last_number_, std::move(prompt), count, repeats},
                                     std::min(count + answer, kContext)});
    scheduler.add(job.sequence);
    return job.sequence;
  }

  void cancel(std::list<Job>::iterator job) {
    scheduler.remove(job->sequence);
    jobs.erase(job);
  }

  /// Returns the number of its runs. With `fails`, the first is left half done.
  int64_t round(bool fails = false) {
    scheduler.start_round();
    for (int64_t runs = 0;; ++runs) {
      const Batch batch = scheduler.next_batch();
      if (batch.empty()) {
        return runs;
      }
      run(batch);
      if (fails) {
        scheduler.abandon(batch);
        return 1;
      }
      scheduler.commit(batch);
      for (auto job = jobs.begin(); job != jobs.end();) {
        std::vector<int32_t>& tokens = job->sequence.tokens;
        if (job->sequence.unfed() == 0 && std::ssize(tokens) >= job->length) {
          cancel(job++);
        } else if (job++->sequence.unfed() == 0) {
          tokens.push_back((tokens.back() + 1) % 3);
        }
      }
    }
  }

  TenonEngineInfo info() const {
    TenonEngineInfo now{};
    scheduler.describe(now);
    return now;
  }

  Scheduler scheduler;
  std::list<Job> jobs;
  int64_t computed = 0;
  bool copies_fail = false;

 private:
  void copy_page(int32_t target, int32_t source, bool slides) {
    if (copies_fail) {
      throw Error(TENON_OUT_OF_MEMORY, "no copy");
    }
    std::vector<uint64_t>& rows = slides ? window_rows_ : rows_;
    std::copy_n(&rows.at(source * kPageTokens), kPageTokens, &rows.at(target * kPageTokens));
  }

  static uint64_t& row_of(std::vector<uint64_t>& rows, const std::vector<int32_t>& pages,
                          int64_t position) {
    return rows.at(pages.at(position / kPageTokens) * kPageTokens + position % kPageTokens);
  }

  /// As a layer does, it stores the rows of all sequences before it reads any.
  void run(const Batch& batch) {
    int64_t tokens = 0;
    for (const BatchPart& part : batch) {
      store(*part.sequence, part.count);
      tokens += part.count;
      EXPECT_TRUE(batch.size() == 1 ||
                  (!part.sequence->repeats && (part.count == 1 || limits_.ragged_tokens > 0)));
    }
    EXPECT_LE(tokens, std::max({limits_.ragged_tokens, limits_.chunk, limits_.sequences}));
    EXPECT_LE(std::ssize(batch), limits_.sequences);
    computed += tokens;
    for (const BatchPart& part : batch) {
      read(*part.sequence, part.count);
    }
  }

  void store(const Sequence& sequence, int64_t count) {
    const Lease& lease = sequence.lease;
    uint64_t hash = 0;
    for (int64_t position = 0; position < lease.held + count; ++position) {
      if (position == lease.held && !states_.empty()) {
        EXPECT_EQ(lease.source == kNoPlace ? 0 : states_.at(lease.source), hash);
      }
      hash = extended(hash, sequence.tokens.at(position));
      if (position >= lease.held) {
        row_of(rows_, lease.pages, position) = hash;
      }
      if (position >= lease.held && window_ > 0) {
        row_of(window_rows_, lease.window_pages, position) = hash;
      }
    }
    if (!states_.empty()) {
      states_.at(lease.target) = hash;
    }
    if (sequence.repeats && lease.held < sequence.prompt_tokens) {
      EXPECT_EQ(lease.held % kChunk, 0);
      EXPECT_EQ(count, std::min(kChunk, sequence.prompt_tokens - lease.held));
    }
  }

  void read(const Sequence& sequence, int64_t count) {
    const Lease& lease = sequence.lease;
    uint64_t hash = 0;
    for (int64_t position = 0; position < lease.held + count; ++position) {
      hash = extended(hash, sequence.tokens[position]);
      ASSERT_EQ(row_of(rows_, lease.pages, position), hash);
      if (window_ > 0 && position > lease.held - window_) {
        ASSERT_EQ(row_of(window_rows_, lease.window_pages, position), hash);
      }
    }
  }

  RunLimits limits_;
  int64_t window_;
  std::vector<uint64_t> rows_;
  std::vector<uint64_t> window_rows_;
  std::vector<uint64_t> states_;
  uint64_t last_number_ = 0;
};

RunLimits ragged(int64_t sequences) {
  return {kChunk, sequences, run_tokens(sequences, kChunk) * (sequences > 4 ? 3 : 1)};
}

TEST(Scheduler, EveryRunSeesItsOwnTextAndEveryRequestEnds) {
  int64_t preemptions = 0;
  int64_t cached = 0;
  for (unsigned seed = 0; seed < 96 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
    const int64_t sequences = 1 + below(6);
    PrefixCache::Sizes sizes{.pages = pages_for(kContext) + 1 + below(3) * below(10)};
    if (seed % 2 == 0) {
      sizes.window = 1 + below(100);
      sizes.window_pages =
          std::min(sizes.pages, (1 + below(sequences)) * (pages_for(sizes.window + kChunk) + 2));
    }
    sizes.slots = seed % 3 == 0 ? sequences + 1 + below(4) : 0;
    Simulation device(
        sizes.slots == 0 && sequences > 1 ? ragged(sequences) : RunLimits{kChunk, sequences},
        sizes);

    std::vector<int32_t> text;
    for (int64_t left = 40; (left > 0 || !device.jobs.empty()) && !HasFailure();) {
      if (left > 0 && (device.jobs.empty() || below(6) == 0)) {
        // It starts as an earlier prompt or answer did.
        text = device.jobs.empty() || below(2) == 0 ? text : device.jobs.back().sequence.tokens;
        text.resize(below(3) == 0 ? text.size() : below(std::ssize(text) + 1));
        std::generate_n(std::back_inserter(text), 1 + below(120), [&] { return below(3); });
        text.resize(std::min(std::ssize(text), kContext));
        device.submit(text, below(250), below(5) == 0);
        --left;
      }
      device.copies_fail = below(10) == 0;
      ASSERT_GT(device.round(below(100) == 0), 0);
      if (!device.jobs.empty() && below(200) == 0) {
        device.cancel(std::next(device.jobs.begin(), below(std::ssize(device.jobs))));
      }
    }
    const TenonEngineInfo info = device.info();
    EXPECT_EQ(info.used_pages + info.running + info.waiting, 0);
    preemptions += info.preemptions;
    cached += info.cached_tokens;
  }
  EXPECT_GT(preemptions, 100);
  EXPECT_GT(cached, 10000);
}

TEST(Scheduler, EqualPromptsThatComeTogetherAreReadOnce) {
  Simulation device(ragged(4), {.pages = 20});
  for (int i = 0; i < 4; ++i) {
    device.submit(std::vector<int32_t>(200, 1), 5);
  }
  while (!device.jobs.empty()) {
    ASSERT_EQ(device.round(), 1);
  }
  EXPECT_LT(device.computed, 200 + 3 * kPageTokens + 4 * 5);
}

TEST(Scheduler, APromptThatWaitsForItsTwinLetsOthersPass) {
  Simulation device(ragged(4), {.pages = 20});
  device.submit(std::vector<int32_t>(250, 0), 5);
  const Sequence& twin = device.submit(std::vector<int32_t>(250, 0), 5);
  const Sequence& short_prompt = device.submit({2, 2, 2}, 50);
  device.round();
  EXPECT_EQ(twin.lease.held, 0);
  EXPECT_EQ(short_prompt.tokens.size(), 4U);
}

TEST(Scheduler, SeededRequestsTakeTurnsBesideTheBatch) {
  Simulation device(ragged(16), {.pages = 40});
  const Sequence& plain = device.submit({1}, 100);
  for (int i = 0; i < 10; ++i) {
    device.submit({2}, 100, true);
  }
  for (int round = 0; round < 10; ++round) {
    EXPECT_EQ(device.round(), 3);
  }
  for (const Job& job : device.jobs) {
    EXPECT_EQ(job.sequence.tokens.size(), &job.sequence == &plain ? 11U : 3U);
  }
}

TEST(Scheduler, AnswersGoOnWhileALongPromptIsRead) {
  Simulation device(ragged(4), {.pages = 20});
  const Sequence& early = device.submit({1, 2}, 50);
  device.round();
  const Sequence& long_prompt = device.submit(std::vector<int32_t>(250, 0), 5);
  const Sequence& short_prompt = device.submit({2, 2, 2}, 50);
  for (size_t rounds = 1; rounds <= 3; ++rounds) {
    EXPECT_EQ(device.round(), 1);
    EXPECT_EQ(early.tokens.size(), 3 + rounds);
    EXPECT_EQ(short_prompt.tokens.size(), 3 + rounds);
  }
  EXPECT_GT(long_prompt.lease.held, 2 * kChunk);
}

}  // namespace
}  // namespace tenon::models
