// The engine's calls that wait for their result: they run between two steps, before all requests.
#include <algorithm>

#include "engine/engine.hpp"
#include "error.hpp"

namespace tenon::models {

void Engine::run_apart(std::span<const int32_t> tokens, bool all_rows,
                       const std::function<void(int64_t, int64_t)>& take) {
  require_prompt(tokens, facts_);
  Sequence own{.tokens = {tokens.begin(), tokens.end()},
               .prompt_tokens = std::ssize(tokens),
               .wants_all_rows = all_rows};
  Batch unsure;  // whose run may have failed
  const auto leave = [&] {
    scheduler_.abandon(unsure);
    scheduler_.remove(own);
    publish();
  };
  try {
    if (flight_) {
      collect();  // before its outputs are overwritten
    }
    scheduler_.add_before_all(own);
    while (own.unfed() > 0) {
      context_.report("feeding", own.lease.held, tokens.size());
      unsure = scheduler_.first_alone();
      const int64_t row = runner_.submit(unsure);
      const Batch batch = std::exchange(unsure, {});
      scheduler_.commit(batch);
      take(row, all_rows ? batch[0].count : 1);
    }
  } catch (const Error& error) {
    if (error.status() == TENON_DEVICE_FAILED) {
      inbox_.close(error.what());  // and the next step ends the requests
    }
    leave();
    throw;
  } catch (...) {
    leave();
    throw;
  }
  leave();
}

void Engine::score(std::span<const int32_t> tokens, float* logits) {
  run_apart(tokens, true, [&](int64_t /*row*/, int64_t count) {
    const size_t floats = count * facts_.vocabulary;
    runner_.output(kLogits).read(std::span(std::exchange(logits, logits + floats), floats));
  });
}

void Engine::embed(std::span<const int32_t> tokens, TenonPooling pooling, float* embedding) {
  const bool mean = pooling == TENON_POOL_MEAN;
  require(mean || pooling == TENON_POOL_LAST, pooling, " is no kind of pooling");
  MeanState states(width_);
  run_apart(tokens, mean, [&](int64_t row, int64_t count) {
    if (!mean) {
      states = MeanState(width_);
    }
    states.add(runner_.read_rows(kStates, row, count));
  });
  std::ranges::copy(states.mean(), embedding);
}

}  // namespace tenon::models
