#include "engine/engine.hpp"

#include <algorithm>

#include "error.hpp"

namespace tenon::models {
namespace {

/// A request seldom biases more tokens.
constexpr int64_t kUsualBiases = 1024;
/// Or has more distinct ones.
constexpr int64_t kUsualPenalties = 4096;

}  // namespace

Engine::Engine(const Context& context, const Model& model,
               std::shared_ptr<const Tokenizer> tokenizer, const TenonSessionOptions& options)
    : context_(context),
      runner_(context, model, options),
      scheduler_(runner_.settings(), runner_.settings().length,
                 PrefixCache(runner_.cache_sizes(), std::bind_front(&Runner::copy_page, &runner_))),
      facts_{std::move(tokenizer), model.vocabulary, runner_.settings().length, model.sampling,
             model.suppressed_tokens},
      width_(model.width),
      sampler_(context, model.vocabulary, runner_.settings().sequences,
               (runner_.settings().sequences > 1 ? std::min(facts_.context_length, kUsualPenalties)
                                                 : facts_.context_length) +
                   std::ssize(facts_.suppressed) + kUsualBiases),
      constraints_(facts_.tokenizer, model.vocabulary) {
  runner_.defer_tuning(true);
  publish();
}

/// No answer waits for tuning, so its results serve the next start.
Engine::~Engine() {
  if (inbox_.was_used() && !was_cancelled_ && jobs_.empty()) {
    try {
      runner_.defer_tuning(false);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next start tries again
    }
  }
}

void Engine::warm_up() {
  runner_.defer_tuning(false);
  std::vector<RunSize> sizes = usual_sizes(runner_.settings());
  if (!runner_.is_asynchronous()) {
    // Its runs have any size, and its plans need no compiler.
    sizes = {{1, 1, 1}, {1, runner_.settings().chunk, 1}};
  }
  for (const RunSize size : sizes) {
    runner_.plan(size);
    sampler_.prepare(size.rows);
  }
}

void Engine::tune(int64_t tokens, TenonTuningSink sink, void* user) const {
  require(tokens >= 1, "a run has at least 1 token, not ", tokens);
  const RunSize size{1, std::min(tokens, runner_.settings().chunk), 1};
  runner_.tune(runner_.is_asynchronous() ? padded_size(size, runner_.settings()) : size, sink,
               user);
}

uint64_t Engine::submit(std::string_view json, uint64_t tag) {
  const OrderedJson parsed = parse_ordered(json, "the request");
  Request request(parsed, facts_);
  const ReplyReader reader(facts_.tokenizer, parsed, request.prompt.text);
  const std::optional<Constraint> constraint =
      constraints_.for_request(parsed, request.prompt.text, &constraints_mutex_);
  request.prompt.text = std::string();
  Inbox::Requests copies;
  for (int64_t copy = 0; copy < request.copies; ++copy) {
    Request own = request;
    own.seed = request.seed ? std::optional(*request.seed + copy) : std::nullopt;
    copies.push_back(std::make_unique<Generation>(
        facts_, std::move(own), reader,
        constraint ? std::optional(constraint->restarted()) : std::nullopt));
    copies.back()->tag = tag + copy;
  }
  return inbox_.submit(std::move(copies));
}

uint64_t Engine::step(const UpdateSink& sink) {
  try {
    deliver(sink);  // what a cancelled step or a run apart has left
    take_cancels(sink);
    inbox_.require_open();
    run_round(sink);
  } catch (const Error& error) {
    if (error.status() == TENON_DEVICE_FAILED) {
      inbox_.close(error.what());
      deliver(sink);
      take_requests(sink);
      flight_.reset();
      while (!jobs_.empty()) {
        jobs_.begin()->second.generation->fail(error.what(), sink);
        drop(jobs_.begin()->second);
      }
    }
    publish();
    throw;
  }
  return publish();
}

uint64_t Engine::publish() {
  TenonEngineInfo info{};
  scheduler_.describe(info);
  info.steps = steps_;
  info.generated_tokens = generated_tokens_;
  return inbox_.publish(info, jobs_.size());
}

Engine::Job* Engine::find(uint64_t request) {
  const auto found = jobs_.find(request);
  return found != jobs_.end() ? &found->second : nullptr;
}

void Engine::drop(Job& job) {
  scheduler_.remove(job.sequence);
  jobs_.erase(uint64_t{job.sequence.number});
}

void Engine::take_requests(const UpdateSink& sink) {
  for (std::unique_ptr<Generation>& generation : inbox_.take_requests()) {
    const Request& request = generation->request();
    if (request.max_tokens == 0 && request.pooling == 0) {
      generation->end(TENON_END_LENGTH, sink);
      continue;
    }
    const uint64_t number = generation->number;
    Job& job = jobs_[number];
    job.sequence = {.number = number,
                    .tokens = request.prompt.tokens,
                    .prompt_tokens = std::ssize(request.prompt.tokens),
                    .repeats = request.seed && request.is_repeatable,
                    .wants_all_rows = request.pooling == TENON_POOL_MEAN};
    if (generation->mask() && request.pooling == 0) {
      masks_.request(generation->mask(), std::nullopt);
    }
    job.generation = std::move(generation);
    scheduler_.add(job.sequence);
  }
}

void Engine::take_cancels(const UpdateSink& sink) {
  const std::vector<uint64_t> cancels = inbox_.take_cancels();
  take_requests(sink);
  for (const uint64_t request : cancels) {
    was_cancelled_ = true;
    if (Job* job = find(request)) {
      job->generation->end(TENON_END_CANCELLED, sink);
      drop(*job);
    }
  }
}

void Engine::run_round(const UpdateSink& sink) {
  if (!flight_) {
    scheduler_.start_round();
    if (!launch(sink)) {
      pick_late(kMaskPatience, sink);
      deliver(sink);
    }
  }
  steps_ += flight_ ? 1 : 0;
  for (bool more = flight_.has_value(); more;) {
    on_flight(&Engine::collect, sink);
    pick_late({}, sink);
    // The very first token does not wait for the plan of the run after it.
    if (!runner_.is_asynchronous() || generated_tokens_ == 0) {
      deliver(sink);
      more = launch(sink);
      continue;
    }
    take_requests(sink);
    more = launch(sink);
    if (!more) {
      scheduler_.start_round();
      launch(sink);
    }
    deliver(sink);
    on_flight(&Engine::start_picks, sink);
  }
  // A stop string or a cancel may have left the run ahead without a request.
  if (jobs_.empty()) {
    flight_.reset();
  }
}

bool Engine::launch(const UpdateSink& sink) {
  const Batch batch = scheduler_.next_batch();
  if (batch.empty()) {
    return false;
  }
  Flight flight;
  flight.parts.reserve(batch.size());
  for (const auto [sequence, count] : batch) {
    flight.parts.push_back(
        {sequence->number, sequence->lease.held, count, count == sequence->unfed()});
    if (sequence->lease.held == sequence->cached_tokens) {
      find(sequence->number)->generation->cached_tokens = sequence->lease.held;
    }
  }
  const Sequence& first = *batch[0].sequence;
  if (first.unfed() > 1) {
    context_.report("feeding", first.lease.held, first.tokens.size());
  }
  try {
    // It must get the kernels that later starts will have.
    if (first.repeats) {
      runner_.defer_tuning(false);
    }
    flight.first_row = runner_.submit(batch);
  } catch (const Error& error) {
    scheduler_.abandon(batch);
    if (!fails_only_its_run(error)) {
      throw;
    }
    flight_ = std::move(flight);
    fail_flight(error, sink);
    return true;
  }
  scheduler_.commit(batch);
  flight_ = std::move(flight);
  return true;
}

void Engine::on_flight(void (Engine::*work)(), const UpdateSink& sink) {
  try {
    if (flight_) {
      (this->*work)();
    }
  } catch (const Error& error) {
    if (!fails_only_its_run(error)) {
      throw;
    }
    fail_flight(error, sink);
  }
}

void Engine::fail_flight(const Error& error, const UpdateSink& sink) {
  deliver(sink);
  for (const Flight::Part& part : flight_->parts) {
    if (Job* job = find(part.request)) {
      job->generation->fail(error.what(), sink);
      drop(*job);
    }
  }
  flight_.reset();
}

void Engine::deliver(const UpdateSink& sink) {
  for (const Result& result : std::exchange(results_, {})) {
    Job& job = jobs_.at(result.request);
    if (job.generation->request().pooling != 0) {
      job.generation->end_with_embedding(result.values, sink);
    } else {
      generated_tokens_ += result.token >= 0 ? 1 : 0;
      job.generation->accept(result.token, result.values, sink);
    }
    if (job.generation->ended()) {
      drop(job);
    } else if (job.generation->mask()) {
      masks_.request(job.generation->mask(), result.token);
    }
  }
}

}  // namespace tenon::models
