#include "engine/engine.hpp"

#include <algorithm>

#include "error.hpp"

namespace tenon::models {
namespace {

/// A request seldom biases more tokens.
constexpr int64_t kUsualBiases = 1024;

/// A run's rounding depends on its size. So a request whose seed must repeat its tokens is computed
/// in the same runs each time, whatever the cache holds and whatever else is running.
bool must_repeat(const Generation& generation) { return generation.request().seed.has_value(); }

}  // namespace

Engine::Engine(const Context& context, const Model& model,
               std::shared_ptr<const Tokenizer> tokenizer, const TenonSessionOptions& options)
    : session_(context, model, options),
      facts_{std::move(tokenizer), model.vocabulary, session_.info().context_length, model.sampling,
             model.suppressed_tokens},
      width_(model.width),
      sampler_(context, model.vocabulary, session_.sequences(),
               facts_.context_length + std::ssize(facts_.suppressed) + kUsualBiases),
      constraints_(facts_.tokenizer, model.vocabulary) {
  for (uint32_t sequence = 0; sequence < session_.sequences(); ++sequence) {
    slots_.push_back({sequence});
  }
  session_.defer_tuning(true);
  session_.plan(1);  // so that no answer stalls after its first token
}

/// No answer waits for tuning, so its results serve the next start.
Engine::~Engine() {
  const auto busy = [](const Slot& slot) { return slot.generation != nullptr; };
  if (last_number_ > 0 && !was_cancelled_ && std::ranges::none_of(slots_, busy)) {
    try {
      session_.defer_tuning(false);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next start tries again
    }
  }
}

uint64_t Engine::submit(std::string_view json, uint64_t tag) {
  const OrderedJson parsed = parse_ordered(json, "the request");
  Request request(parsed, facts_);
  ReplyReader reader(facts_.tokenizer, parsed, request.prompt.text);
  std::unique_lock compiling(constraints_mutex_);
  std::optional<Constraint> constraint = constraints_.for_request(parsed, request.prompt.text);
  compiling.unlock();
  auto generation = std::make_unique<Generation>(facts_, std::move(request), std::move(reader),
                                                 std::move(constraint));
  const std::scoped_lock lock(inbox_mutex_);
  generation->number = ++last_number_;
  generation->tag = tag;
  submitted_.push_back(std::move(generation));
  arrival_.notify_all();
  return last_number_;
}

TenonEngineInfo Engine::info() const {
  const std::scoped_lock lock(inbox_mutex_);
  TenonEngineInfo now = info_;
  now.sequences = session_.sequences();
  now.waiting += std::ssize(submitted_);
  now.page_tokens = facts_.context_length;
  now.pages = now.sequences;
  now.used_pages = now.running;
  return now;
}

void Engine::wake() {
  const std::scoped_lock lock(inbox_mutex_);
  woken_ = true;
  arrival_.notify_all();
}

void Engine::wait(double seconds) {
  require(seconds >= 0, "an engine cannot wait for ", seconds, " seconds");
  std::unique_lock lock(inbox_mutex_);
  arrival_.wait_for(lock, std::chrono::duration<double>(std::min(seconds, 1e6)), [&] {
    return woken_ || !submitted_.empty() || info_.running + info_.waiting > 0;
  });
  woken_ = false;
}

void Engine::warm_up() {
  session_.defer_tuning(false);
  session_.plan(session_.chunk());
}

void Engine::cancel(uint64_t request) {
  const std::scoped_lock lock(inbox_mutex_);
  require(request >= 1 && request <= last_number_, "there is no request ", request);
  cancelled_.insert(request);
}

uint64_t Engine::step(const UpdateSink& sink) {
  take_in(sink);
  admit();
  Slot* reading = nullptr;
  std::vector<Slot*> together;
  std::vector<Slot*> alone;
  for (Slot& slot : slots_) {
    if (!slot.generation) {
      continue;
    }
    // A step that was cancelled may have fed the last token and lost its logits, or have spoiled a
    // recurrent state. The engine feeds those tokens again itself, in the runs that a seed needs.
    const int64_t cached = std::ssize(slot.cached);
    if (slot.unfed() == 0) {
      truncate(slot, cached - 1);
    } else if (session_.resumable(slot.sequence, cached) < cached) {
      truncate(slot, cached);
    }
    if (slot.unfed() == 1) {
      (must_repeat(*slot.generation) ? alone : together).push_back(&slot);
    } else if (reading == nullptr || slot.last_request < reading->last_request) {
      reading = &slot;
    }
  }
  if (!together.empty()) {
    decode(together, sink);
  }
  for (Slot* slot : alone) {
    decode({slot}, sink);
  }
  if (reading != nullptr) {
    prefill(*reading, sink);
  }
  const auto busy = [](const Slot& slot) { return slot.generation != nullptr; };
  const std::scoped_lock lock(inbox_mutex_);
  ++info_.steps;
  info_.running = std::ranges::count_if(slots_, busy);
  info_.waiting = std::ssize(waiting_);
  return info_.running + info_.waiting + submitted_.size();
}

void Engine::take_in(const UpdateSink& sink) {
  std::unique_lock lock(inbox_mutex_);
  std::ranges::move(std::exchange(submitted_, {}), std::back_inserter(waiting_));
  const std::set<uint64_t> cancelled = std::exchange(cancelled_, {});
  lock.unlock();
  was_cancelled_ = was_cancelled_ || !cancelled.empty();

  const auto end_if_due = [&](std::unique_ptr<Generation>& generation) {
    if (generation && cancelled.contains(generation->number)) {
      std::exchange(generation, nullptr)->end(TENON_END_CANCELLED, sink);
    } else if (generation && generation->request().max_tokens == 0) {
      std::exchange(generation, nullptr)->end(TENON_END_LENGTH, sink);
    }
  };
  for (Slot& slot : slots_) {
    end_if_due(slot.generation);
  }
  std::ranges::for_each(waiting_, end_if_due);
  std::erase(waiting_, nullptr);
}

/// A request takes the idle sequence that holds most of its prompt, if that is at least half of
/// what the sequence holds. Otherwise it takes the one that has been idle longest.
void Engine::admit() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Generation& next = *waiting_.front();
    const auto rank = [&](const Slot& slot) {
      const int64_t common = slot.generation ? 0 : shared(slot, next);
      return std::tuple(slot.generation != nullptr,
                        2 * common >= std::ssize(slot.cached) ? -common : 0, slot.last_request);
    };
    Slot& slot = *std::ranges::min_element(slots_, {}, rank);
    if (slot.generation) {
      return;
    }
    // It must get the kernels that later starts will have.
    if (must_repeat(next)) {
      session_.defer_tuning(false);
    }
    slot.fork = session_.has_snapshots() && !must_repeat(next) ? shared(slot, next) : 0;
    next.cached_tokens = reusable(slot, next);
    truncate(slot, next.cached_tokens);
    slot.last_request = next.number;
    slot.generation = std::move(waiting_.front());
  }
}

int64_t Engine::shared(const Slot& slot, const Generation& generation) const {
  const Tokens& tokens = generation.tokens();
  const int64_t common = std::ranges::mismatch(tokens, slot.cached).in1 - tokens.begin();
  const int64_t kept = std::min(common, std::ssize(tokens) - 1);  // the last gives the logits
  const int64_t chunk = session_.chunk();
  return must_repeat(generation) ? std::min(kept / chunk, slot.whole_chunks) * chunk : kept;
}

/// As much of the shared tokens as the session can go on from.
int64_t Engine::reusable(const Slot& slot, const Generation& generation) const {
  const int64_t step = must_repeat(generation) ? session_.chunk() : 1;
  int64_t length = session_.resumable(slot.sequence, shared(slot, generation));
  while (length % step != 0) {
    length = session_.resumable(slot.sequence, length / step * step);
  }
  return length;
}

void Engine::truncate(Slot& slot, int64_t length) {
  length = session_.resumable(slot.sequence, length);
  session_.select(slot.sequence);
  session_.rewind(length);
  slot.cached.resize(length);
  slot.whole_chunks = std::min(slot.whole_chunks, length / session_.chunk());
}

void Engine::prefill(Slot& slot, const UpdateSink& sink) {
  const Generation& generation = *slot.generation;
  const int64_t position = std::ssize(slot.cached);
  const int64_t prompt = std::ssize(generation.request().prompt.tokens);
  // Generated tokens are fed again only after the sequence was borrowed.
  const int64_t left = must_repeat(generation) ? std::max<int64_t>(prompt - position, 1)
                       : position < slot.fork  ? slot.fork - position
                                               : slot.unfed();
  const int64_t chunk = session_.chunk();
  const std::span tokens = std::span(generation.tokens()).subspan(position, std::min(left, chunk));
  session_.context().report("feeding", position, generation.tokens().size());
  const Session::Results results = session_.advance({&slot.sequence, 1}, tokens, 1);
  slot.cached.insert(slot.cached.end(), tokens.begin(), tokens.end());
  if (std::ssize(tokens) == chunk && position == slot.whole_chunks * chunk) {
    ++slot.whole_chunks;
  }
  if (slot.unfed() == 0) {
    sample({&slot}, results, sink);
  }
}

void Engine::decode(const std::vector<Slot*>& slots, const UpdateSink& sink) {
  std::vector<uint32_t> sequences;
  Tokens tokens;
  for (const Slot* slot : slots) {
    sequences.push_back(slot->sequence);
    tokens.push_back(slot->generation->tokens().back());
  }
  const Session::Results results = session_.advance(sequences, tokens, 1);
  for (Slot* slot : slots) {
    slot->cached.push_back(slot->generation->tokens().back());
  }
  sample(slots, results, sink);
}

void Engine::sample(const std::vector<Slot*>& slots, const Session::Results& results,
                    const UpdateSink& sink) {
  std::vector<Pick> picks;
  bool likeliest = true;
  bool scores = false;
  for (const Slot* slot : slots) {
    picks.push_back(slot->generation->next_pick());
    likeliest = likeliest && slot->generation->takes_likeliest();
    scores = scores || slot->generation->request().logprobs;
  }
  Tokens tokens = likeliest ? results.likeliest.to_vector<int32_t>() : Tokens();
  // A NaN in any layer reaches every logit, and the first NaN wins: only token 0 can hide one.
  if (!likeliest || std::ranges::count(tokens, 0) > 0) {
    tokens = sampler_.pick(results.logits, picks);
  }
  const std::vector<float> logits =
      scores ? results.logits.to_vector<float>() : std::vector<float>();
  const size_t row_length = logits.size() / slots.size();
  for (size_t row = 0; row < slots.size(); ++row) {
    std::unique_ptr<Generation>& generation = slots[row]->generation;
    generation->accept(tokens[row], std::span(logits).subspan(row * row_length, row_length), sink);
    if (generation->ended()) {
      generation.reset();
    }
  }
}

void Engine::run_apart(std::span<const int32_t> tokens, bool all_rows,
                       const std::function<void(const Session::Results&)>& take) {
  require_prompt(tokens, facts_);
  Slot& slot = *std::ranges::min_element(slots_, {}, [](const Slot& each) {
    return std::pair(each.generation != nullptr, each.last_request);
  });
  // The slot's own list stays empty, and the session is brought back to that whatever happens.
  truncate(slot, 0);
  try {
    for (int64_t done = 0; done < std::ssize(tokens); done += session_.chunk()) {
      session_.context().report("feeding", done, tokens.size());
      const int64_t count = std::min(std::ssize(tokens) - done, session_.chunk());
      take(
          session_.advance({&slot.sequence, 1}, tokens.subspan(done, count), all_rows ? count : 1));
    }
  } catch (...) {
    truncate(slot, 0);
    throw;
  }
  truncate(slot, 0);
}

void Engine::score(std::span<const int32_t> tokens, float* logits) {
  run_apart(tokens, true, [&](const Session::Results& results) {
    const size_t count = results.logits.bytes() / sizeof(float);
    results.logits.read(std::span(std::exchange(logits, logits + count), count));
  });
}

void Engine::embed(std::span<const int32_t> tokens, TenonPooling pooling, float* embedding) {
  const bool mean = pooling == TENON_POOL_MEAN;
  require(mean || pooling == TENON_POOL_LAST, pooling, " is no kind of pooling");
  std::vector<double> pooled(width_);
  run_apart(tokens, mean, [&](const Session::Results& results) {
    const std::vector<float> states = results.states.to_vector<float>();
    for (size_t i = 0; i < states.size(); ++i) {
      double& own = pooled[i % width_];
      own = mean ? own + states[i] / static_cast<double>(tokens.size()) : states[i];
    }
  });
  std::ranges::transform(pooled, embedding, [](double each) { return static_cast<float>(each); });
}

}  // namespace tenon::models
