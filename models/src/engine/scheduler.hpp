// Decides whose tokens each run has, who waits, and who gives up their pages.
//
// In a *round* each running sequence runs once at most. Its first run has a token of all that are
// decoding and, if runs may be ragged, chunks of prompts. Whatever cannot be batched follows.
#pragma once

#include <deque>
#include <optional>

#include "engine/prefix_cache.hpp"
#include "tenon/engine.h"

namespace tenon::models {

struct Sequence {
  uint64_t number = 0;
  std::vector<int32_t> tokens{};  // its owner appends one after all are fed
  int64_t prompt_tokens = 0;
  /// A run's rounding depends on its size. So a sequence that must repeat its results is computed
  /// in the same runs each time, whatever the cache holds and whatever else is running.
  bool repeats = false;
  bool wants_all_rows = false;

  // The rest are the scheduler's.
  Lease lease{};
  std::optional<int64_t> cached_tokens{};  // when it first ran
  /// Where its prompt leaves an earlier one. A run ends there, for the sake of its snapshot: the
  /// next prompt may share as much.
  int64_t fork = 0;
  uint64_t round = 0;  // of its latest run

  int64_t unfed() const { return std::ssize(tokens) - lease.held; }
  bool runs_alone() const { return repeats || wants_all_rows; }
};

struct BatchPart {
  Sequence* sequence;
  int64_t count;
};
using Batch = std::vector<BatchPart>;

/// The fewest tokens that a step must have room for, where so many sequences decode.
int64_t run_tokens(int64_t decoding, int64_t chunk);

class Scheduler {
 public:
  Scheduler(const RunLimits& limits, int64_t context_length, PrefixCache cache);

  /// It must stay where it is until it is removed.
  void add(Sequence& sequence) { waiting_.push_back(&sequence); }
  void remove(Sequence& sequence);
  /// Lets it run at once, even if others must give up their pages.
  void add_before_all(Sequence& sequence);

  void start_round();
  /// Empty at the end of the round. Its sequences have room for their tokens.
  Batch next_batch();
  /// The next run of the sequence that is before all.
  Batch first_alone();
  /// One of these follows a batch's run: it was submitted, or it failed.
  void commit(const Batch& batch);
  void abandon(const Batch& batch);

  /// Fills in what it knows.
  void describe(TenonEngineInfo& info) const;

 private:
  Batch shared_batch();
  Batch single_batch();
  Batch lone_step();
  std::deque<Sequence*>::const_iterator next_to_admit() const;
  bool admit_next();
  PrefixCache::Match match_of(const Sequence& sequence) const;
  int64_t next_count(const Sequence& sequence) const;
  bool others_have_prompts(const Sequence& sequence) const;
  /// Adds it to the batch, unless it has to wait for pages.
  void place(Batch& batch, Sequence& sequence, int64_t count);
  void send_back(Sequence& sequence, bool spoiled);

  RunLimits limits_;
  int64_t most_pages_;  // of a sequence
  PrefixCache cache_;
  std::vector<Sequence*> running_;  // the oldest first
  std::deque<Sequence*> waiting_;
  uint64_t round_ = 0;
  bool has_shared_ = false;  // the round's first run
  int64_t prompt_budget_ = 0;
  int64_t lone_steps_ = 0;  // that the round has left
  int64_t prompt_tokens_ = 0;
  int64_t cached_tokens_ = 0;
  int64_t preemptions_ = 0;
};

}  // namespace tenon::models
