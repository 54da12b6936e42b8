#include "engine/scheduler.hpp"

#include <algorithm>
#include <utility>

namespace tenon::models {
namespace {

/// Prompts are usually some times as long as their answers. With fewer of their tokens in a run,
/// they would queue up while the batch shrinks. More would stall the answers for longer.
constexpr int64_t kPromptTokensForEachAnswer = 4;
constexpr int64_t kMostPromptTokens = 2048;
/// Each costs a whole run, and the batched requests wait for them all. The rest take turns.
constexpr int64_t kMostLoneSteps = 2;
/// Fewer are not worth a run and a snapshot.
constexpr int64_t kLeastForkTokens = 8;

}  // namespace

// Whole chunks suit the matmuls' tiles.
int64_t run_tokens(int64_t decoding, int64_t chunk) {
  const int64_t of_prompts =
      std::clamp<int64_t>(kPromptTokensForEachAnswer * decoding, 1, kMostPromptTokens);
  return (decoding + of_prompts + chunk - 1) / chunk * chunk;
}

Scheduler::Scheduler(const RunLimits& limits, int64_t context_length, PrefixCache cache)
    : limits_(limits), most_pages_(pages_for(context_length)), cache_(std::move(cache)) {}

void Scheduler::remove(Sequence& sequence) {
  if (std::erase(running_, &sequence) == 0) {
    std::erase(waiting_, &sequence);
  }
  cache_.release(sequence.lease);
}

void Scheduler::add_before_all(Sequence& sequence) {
  sequence.cached_tokens = 0;
  while (!cache_.start(sequence.lease, {}, std::ssize(sequence.tokens), 0)) {
    ++preemptions_;
    send_back(*running_.back(), false);
  }
  running_.insert(running_.begin(), &sequence);
}

void Scheduler::start_round() {
  ++round_;
  has_shared_ = false;
}

Batch Scheduler::next_batch() {
  Batch batch = std::exchange(has_shared_, true) ? Batch() : shared_batch();
  return batch.empty() ? single_batch() : batch;
}

Batch Scheduler::first_alone() {
  start_round();
  Batch batch;
  place(batch, *running_[0], next_count(*running_[0]));
  return batch;
}

// Placing a sequence may take later ones out of the list, and admitting one adds to it.
Batch Scheduler::shared_batch() {
  Batch batch;
  for (size_t i = 0; i < running_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    if (Sequence& sequence = *running_[i]; !sequence.runs_alone() && sequence.unfed() == 1) {
      place(batch, sequence, 1);
    }
  }
  lone_steps_ = batch.empty() && waiting_.empty() ? limits_.sequences : kMostLoneSteps;
  if (limits_.ragged_tokens == 0) {
    prompt_budget_ = run_tokens(std::ssize(batch), limits_.chunk) - std::ssize(batch);
    return batch;
  }
  // Prompts come last, because attention's kernels start with the last rows.
  prompt_budget_ = limits_.ragged_tokens - std::ssize(batch);
  for (size_t i = 0; prompt_budget_ > 0 && (i < running_.size() || admit_next()); ++i) {
    if (Sequence& sequence = *running_[i];
        !sequence.runs_alone() && sequence.round != round_ && sequence.unfed() > 0) {
      // A long prompt leaves some room for short ones behind it.
      const bool yields = sequence.unfed() > limits_.chunk &&
                          limits_.ragged_tokens <= limits_.chunk && others_have_prompts(sequence);
      const int64_t count =
          std::min(next_count(sequence) - (yields ? limits_.chunk / 4 : 0), prompt_budget_);
      place(batch, sequence, count);
      prompt_budget_ -= sequence.round == round_ ? count : 0;
    }
  }
  // A few tokens past a whole chunk would cost the matmuls another tile, so they go in the next
  // run.
  const int64_t tokens = limits_.ragged_tokens - prompt_budget_;
  if (const int64_t past = tokens % limits_.chunk;
      tokens > limits_.chunk && past <= limits_.chunk / 4 && past < batch.back().count) {
    batch.back().count -= past;
  }
  prompt_budget_ = limits_.chunk;  // for those that run alone
  return batch;
}

Batch Scheduler::single_batch() {
  const bool ragged = limits_.ragged_tokens > 0;
  Batch batch;
  for (size_t i = 0;
       batch.empty() && prompt_budget_ > 0 && (i < running_.size() || (!ragged && admit_next()));
       ++i) {
    Sequence& sequence = *running_[i];
    const int64_t count = next_count(sequence);
    if (sequence.round != round_ && sequence.unfed() > 0 &&
        (sequence.runs_alone() ? count > 1 : !ragged)) {
      place(batch, sequence, count);
      prompt_budget_ -= batch.empty() ? 0 : count;
    }
  }
  return batch.empty() ? lone_step() : batch;
}

/// One token of the sequence that runs alone and has waited longest.
Batch Scheduler::lone_step() {
  std::vector<Sequence*> due;
  std::ranges::copy_if(running_, std::back_inserter(due), [&](const Sequence* each) {
    return lone_steps_ > 0 && each->runs_alone() && each->round != round_ && each->unfed() > 0 &&
           next_count(*each) == 1;
  });
  std::ranges::stable_sort(due, {}, &Sequence::round);
  Batch batch;
  for (Sequence* sequence : due) {
    // One that could not be placed may have taken this one's pages.
    if (batch.empty() && !sequence->lease.pages.empty()) {
      place(batch, *sequence, 1);
    }
  }
  lone_steps_ -= std::ssize(batch);
  return batch;
}

/// The first that waits, but for those whose next page another sequence is about to compute.
std::deque<Sequence*>::const_iterator Scheduler::next_to_admit() const {
  if (waiting_.empty() || std::ssize(running_) >= limits_.sequences) {
    return waiting_.end();
  }
  std::vector<std::span<const int32_t>> coming;
  for (const Sequence* other : running_) {
    if (const int64_t end = other->lease.held + kPageTokens; end <= other->prompt_tokens) {
      coming.push_back(std::span(other->tokens).first(end));
    }
  }
  return std::ranges::find_if(waiting_, [&](const Sequence* next) {
    return next->runs_alone() || std::ranges::none_of(coming, [&](std::span<const int32_t> start) {
             return next->tokens.size() >= start.size() &&
                    std::equal(start.begin(), start.end(), next->tokens.begin());
           });
  });
}

bool Scheduler::others_have_prompts(const Sequence& sequence) const {
  return next_to_admit() != waiting_.end() ||
         std::ranges::any_of(running_, [&](const Sequence* other) {
           return other != &sequence && other->round != round_ && other->unfed() > 1 &&
                  !other->runs_alone();
         });
}

int64_t Scheduler::next_count(const Sequence& sequence) const {
  const int64_t held = sequence.lease.held;
  // Generated tokens that are fed again come one by one, as they did at first.
  const int64_t left = sequence.repeats       ? std::max<int64_t>(sequence.prompt_tokens - held, 1)
                       : held < sequence.fork ? sequence.fork - held
                                              : sequence.unfed();
  return std::min(left, limits_.chunk);
}

PrefixCache::Match Scheduler::match_of(const Sequence& sequence) const {
  const std::span tokens(sequence.tokens);
  // The last token gives the logits.
  return sequence.wants_all_rows
             ? PrefixCache::Match{}
             : cache_.find(tokens.first(tokens.size() - 1), sequence.repeats ? limits_.chunk : 0);
}

bool Scheduler::admit_next() {
  const auto chosen = next_to_admit();
  if (chosen == waiting_.end()) {
    return false;
  }
  Sequence& next = **chosen;
  // Each of these will soon need another page.
  const int64_t growing = std::ranges::count_if(
      running_, [&](const Sequence* each) { return std::ssize(each->lease.pages) < most_pages_; });
  PrefixCache::Match match = match_of(next);
  bool started = false;
  try {
    started = cache_.start(next.lease, match, std::ssize(next.tokens), growing);
  } catch (const Error& error) {
    if (error.status() == TENON_DEVICE_FAILED) {
      throw;
    }
    match = {};  // its last page could not be copied, so it computes all
    started = cache_.start(next.lease, match, std::ssize(next.tokens), growing);
  }
  if (!started) {
    return false;
  }
  const bool forks = cache_.has_snapshots() && match.shared >= match.length + kLeastForkTokens;
  next.fork = forks ? match.shared : 0;
  if (!next.cached_tokens) {
    next.cached_tokens = match.length;
    prompt_tokens_ += next.prompt_tokens;
    cached_tokens_ += match.length;
  }
  running_.push_back(&next);
  waiting_.erase(chosen);
  return true;
}

// Only younger sequences give way. So the oldest always runs, since a whole context fits.
void Scheduler::place(Batch& batch, Sequence& sequence, int64_t count) {
  while (!cache_.grow(sequence.lease, count)) {
    Sequence* youngest = *std::find_if(
        running_.rbegin(), running_.rend(),
        [&](const Sequence* each) { return each == &sequence || each->round != round_; });
    if (youngest == &sequence) {
      return;
    }
    ++preemptions_;
    send_back(*youngest, false);
  }
  sequence.round = round_;
  batch.push_back({&sequence, count});
}

void Scheduler::send_back(Sequence& sequence, bool spoiled) {
  cache_.release(sequence.lease, spoiled);
  std::erase(running_, &sequence);
  waiting_.insert(std::ranges::upper_bound(waiting_, sequence.number, {}, &Sequence::number),
                  &sequence);
}

void Scheduler::commit(const Batch& batch) {
  for (const auto [sequence, count] : batch) {
    Lease& lease = sequence->lease;
    const int64_t prompt = sequence->prompt_tokens;
    cache_.commit(lease, std::span(sequence->tokens).subspan(lease.held, count),
                  sequence->repeats ? prompt / limits_.chunk * limits_.chunk : 0);
    if (cache_.has_snapshots() && lease.held <= prompt) {
      const bool is_landmark = prompt - lease.held <= limits_.chunk || lease.held == sequence->fork;
      cache_.take_snapshot(lease,
                           is_landmark ? Pool::Contents::Valuable : Pool::Contents::Dispensable);
    }
  }
}

// Keys past a sequence's length do no harm. But a recurrent state that is updated in place may have
// taken the tokens in only some of the layers.
void Scheduler::abandon(const Batch& batch) {
  for (const BatchPart& part : batch) {
    if (const Lease& lease = part.sequence->lease;
        lease.target != kNoPlace && lease.source == lease.target) {
      send_back(*part.sequence, true);
    }
  }
}

void Scheduler::describe(TenonEngineInfo& info) const {
  const Pool& pages = cache_.pages();
  info.sequences = limits_.sequences;
  info.running = std::ssize(running_);
  info.waiting = std::ssize(waiting_);
  info.page_tokens = kPageTokens;
  info.pages = pages.size();
  info.used_pages = pages.size() - pages.available();
  info.cached_pages = pages.idle();
  info.prompt_tokens = prompt_tokens_;
  info.cached_tokens = cached_tokens_;
  info.preemptions = preemptions_;
}

}  // namespace tenon::models
