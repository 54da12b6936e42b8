// The engine's reading of a run's results: tokens, logits and embeddings.
#include <algorithm>

#include "engine/engine.hpp"

namespace tenon::models {

Generation* Engine::picker_of(const Flight::Part& part) {
  const Job* job = part.is_last ? find(part.request) : nullptr;
  return job != nullptr && job->generation->request().pooling == 0 ? job->generation.get()
                                                                   : nullptr;
}

void Engine::submit_picks() {
  std::vector<Pick> picks(flight_->first_row);
  const Mask::Clock::time_point deadline = Mask::Clock::now() + kMaskPatience;
  for (Flight::Part& part : flight_->parts) {
    Generation* generation = picker_of(part);
    part.lacks_mask =
        generation != nullptr && generation->mask() && !masks_.await(*generation->mask(), deadline);
    picks.push_back(generation != nullptr && !part.lacks_mask ? generation->next_pick() : Pick{});
  }
  sampler_.submit(runner_.output(kLogits), picks);
  flight_->picks = Flight::Picks::Submitted;
}

/// The generations must have been told of their earlier tokens.
void Engine::start_picks() {
  const auto samples = [&](const Flight::Part& part) {
    const Generation* generation = picker_of(part);
    return generation != nullptr && !generation->takes_likeliest();
  };
  if (flight_->picks != Flight::Picks::Undecided) {
    return;
  }
  if (std::ranges::any_of(flight_->parts, samples)) {
    submit_picks();
  } else {
    flight_->picks = Flight::Picks::Likeliest;
  }
}

/// Waits for the flight, and does only what the next run depends on.
void Engine::collect() {
  start_picks();
  Tokens tokens;
  if (flight_->picks == Flight::Picks::Likeliest) {
    tokens = runner_.output(kLikeliest).to_vector<int32_t>();
    // A NaN in any layer reaches every logit, and the first NaN wins: only token 0 can hide one.
    for (int64_t row = flight_->first_row; const Flight::Part& part : flight_->parts) {
      if (tokens[row++] == 0 && picker_of(part) != nullptr) {
        submit_picks();
        break;
      }
    }
  }
  if (flight_->picks == Flight::Picks::Submitted) {
    tokens = sampler_.tokens();
  }
  std::vector<std::vector<float>> logits = read_wanted_logits();
  for (size_t i = 0; i < flight_->parts.size(); ++i) {
    const Flight::Part& part = flight_->parts[i];
    const int64_t row = flight_->first_row + static_cast<int64_t>(i);
    Job* job = find(part.request);
    if (job != nullptr && job->generation->request().pooling != 0) {
      collect_embedding(*job, part, row);
    } else if (job != nullptr && part.lacks_mask) {
      job->late_logits = std::move(logits[i]);
      late_.push_back(part.request);
    } else if (job != nullptr && part.is_last) {
      take_token(*job, tokens[row], std::move(logits[i]));
    }
  }
  flight_.reset();
}

// Each read waits for the device, so neighbouring rows share one.
std::vector<std::vector<float>> Engine::read_wanted_logits() {
  const std::vector<Flight::Part>& parts = flight_->parts;
  const auto is_wanted = [&](int64_t i) {
    const Generation* generation = picker_of(parts[i]);
    return generation != nullptr && (parts[i].lacks_mask || generation->request().logprobs);
  };
  std::vector<std::vector<float>> rows(parts.size());
  for (int64_t first = 0, end = 0; first < std::ssize(parts); first = ++end) {
    while (end < std::ssize(parts) && is_wanted(end)) {
      ++end;
    }
    if (end == first + 1) {
      rows[first] = runner_.read_rows(kLogits, flight_->first_row + first, 1);
    } else if (end > first) {
      const std::vector<float> all =
          runner_.read_rows(kLogits, flight_->first_row + first, end - first);
      for (int64_t i = first; i < end; ++i) {
        const auto start = all.begin() + (i - first) * facts_.vocabulary;
        rows[i].assign(start, start + facts_.vocabulary);
      }
    }
  }
  return rows;
}

void Engine::take_token(Job& job, int32_t token, std::vector<float> logits) {
  results_.push_back({job.sequence.number, token, std::move(logits)});
  job.late_logits = {};  // if it was preempted while it waited, it has computed them again
  if (job.generation->ends_with(token)) {
    scheduler_.remove(job.sequence);
  } else {
    job.sequence.tokens.push_back(token);
  }
}

// The same sampler picks as for the others, so a seed's tokens do not depend on the timing.
void Engine::pick_late(Mask::Clock::duration patience, const UpdateSink& sink) {
  if (late_.empty()) {
    return;
  }
  const Mask::Clock::time_point deadline = Mask::Clock::now() + patience;
  const auto is_settled = [&](uint64_t request) {
    const Job* job = find(request);
    return job == nullptr || job->late_logits.empty();
  };
  for (const uint64_t request : late_) {
    Job* job = find(request);
    if (is_settled(request) || !masks_.await(*job->generation->mask(), deadline)) {
      continue;
    }
    try {
      const Pick pick = job->generation->next_pick();
      const Tensor logits(context_, {1, facts_.vocabulary}, job->late_logits);
      const int32_t token = sampler_.pick(logits, {&pick, 1})[0];
      take_token(*job, token, std::move(job->late_logits));
    } catch (const Error& error) {
      if (!fails_only_its_run(error)) {
        throw;
      }
      job->generation->fail(error.what(), sink);
      drop(*job);
    }
  }
  std::erase_if(late_, is_settled);
}

void Engine::collect_embedding(Job& job, const Flight::Part& part, int64_t row) {
  const bool mean = job.sequence.wants_all_rows;
  if (mean) {
    if (part.position == 0) {
      job.states = MeanState(width_);
    }
    job.states.add(runner_.read_rows(kStates, row, part.count));
  }
  if (part.is_last) {
    results_.push_back(
        {part.request, 0, mean ? job.states.mean() : runner_.read_rows(kStates, row, 1)});
    scheduler_.remove(job.sequence);
  }
}

}  // namespace tenon::models
