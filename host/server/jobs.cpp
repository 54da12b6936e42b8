#include "server/jobs.hpp"

#include <algorithm>

namespace tenon::host {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kWorkers = 4;
/// These three are of responses that are kept until their end.
constexpr size_t kMostKeptScores = 1 << 19;
constexpr size_t kMostKeptBytes = 128 << 20;
constexpr size_t kAllKeptBytes = 512 << 20;
/// Each response may keep so much, so that large ones cannot crowd out the usual ones.
constexpr size_t kOwnKeptBytes = 64 << 10;

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

/// A cause may name one of the model's files, and clients need not know where those are.
ApiError without_paths(const ApiError& error, const ServedModel& model) {
  std::string cause = error.what();
  if (cause.starts_with(model.path)) {
    cause.replace(0, model.path.size(), model.name);
  }
  return {error.status, cause, error.code, error.param};
}

}  // namespace

struct Jobs::Job {
  uint64_t number;
  std::shared_ptr<Exchange> exchange;
  std::shared_ptr<Submission> submission;
  Quota::Share response_memory;
  Clock::time_point arrival = Clock::now();

  /// It comes with the end of the first turn. Until then, the updates wait.
  std::unique_ptr<Reply> reply{};
  std::vector<Update> early_updates{};
  bool streams = false;
  /// Until then, a later part may yet be refused, and so the response waits.
  bool accepted = false;
  std::vector<ModelThread::Ticket> tickets{};
  std::vector<Clock::time_point> last_tokens{};  // of each part
  size_t open_parts = 0;
  size_t kept_scores = 0;
  size_t kept_bytes = 0;
  bool has_news = false;
  bool stream_has_begun = false;
  std::optional<ApiError> failure{};
};

Jobs::Jobs(HttpServer& http, const Runtime& runtime, const ServedModel& model, Metrics& metrics,
           size_t most_requests)
    : http_(http),
      model_(model),
      metrics_(metrics),
      requests_(most_requests),
      response_bytes_(kAllKeptBytes),
      model_thread_(runtime, model,
                    {.updates =
                         [this](std::vector<Update> updates) {
                           http_.post([this, updates = std::move(updates)]() mutable {
                             deliver(std::move(updates));
                           });
                         },
                     .failure =
                         [this](const ApiError& error) {
                           http_.post([this, error] {
                             while (!open_.empty()) {
                               fail(*open_.begin()->second, error);
                             }
                           });
                         },
                     .moved = [this] { http_.post([this] { resume_parked(); }); }}),
      workers_(kWorkers) {}

Jobs::~Jobs() = default;

void Jobs::start(std::shared_ptr<Exchange> exchange, Endpoint endpoint) {
  Quota::Share room(requests_);
  if (!room.take(1)) {
    throw ApiError(503,
                   "the server is at its limit of " + std::to_string(requests_.limit()) +
                       " requests: try again later",
                   "overloaded");
  }
  const uint64_t number = ++last_number_;
  auto submission = std::make_shared<Submission>(
      number, endpoint, std::move(exchange->request.body), std::move(room), submitted_);
  exchange->on_leave = [this, number] { drop(*open_.at(number)); };
  std::unique_ptr<Job>& job = open_[number];
  job.reset(
      new Job{number, std::move(exchange), std::move(submission), Quota::Share(response_bytes_)});
  start_turn(*job);
}

void Jobs::start_turn(Job& job) {
  workers_.post([this, held = job.submission]() mutable {
    held->take_turn(model_, model_thread_);
    http_.post([this, handed = std::move(held)] { end_turn(handed); });
  });
}

void Jobs::end_turn(const std::shared_ptr<Submission>& submission) {
  Submission::Progress progress = submission->take_progress();
  const auto found = open_.find(submission->number());
  if (found == open_.end()) {
    for (const ModelThread::Ticket ticket : progress.tickets) {
      model_thread_.cancel(ticket);
    }
    return;
  }
  Job& job = *found->second;
  job.tickets.insert(job.tickets.end(), progress.tickets.begin(), progress.tickets.end());
  if (progress.reply) {
    job.reply = std::move(progress.reply);
    job.streams = progress.streams;
    job.open_parts = progress.parts;
    job.last_tokens.resize(progress.parts);
  }
  if (!progress.ignored.empty()) {
    job.exchange->response_headers.emplace_back("Tenon-Ignored", progress.ignored);
  }
  job.accepted = progress.is_complete;
  job.failure = progress.refusal;
  for (const Update& update : std::exchange(job.early_updates, {})) {
    take(job, update);
  }
  if (job.failure || (job.accepted && job.has_news)) {
    send(job);
  } else if (!job.accepted && model_thread_.status().moving_to.empty()) {
    start_turn(job);
  } else if (!job.accepted) {
    parked_.insert(job.number);
  }
}

void Jobs::resume_parked() {
  for (const uint64_t number : std::exchange(parked_, {})) {
    start_turn(*open_.at(number));
  }
}

void Jobs::deliver(std::vector<Update> updates) {
  std::vector<Job*> with_news;
  for (Update& update : updates) {
    count(update);
    const auto found = open_.find(Submission::number_in(update.tag));
    if (found == open_.end()) {
      continue;
    }
    Job& job = *found->second;
    if (!job.reply) {
      job.early_updates.push_back(std::move(update));
      continue;
    }
    if (job.accepted && !job.has_news) {
      with_news.push_back(&job);
    }
    take(job, update);
    if (!job.accepted && job.failure) {
      send(job);
    }
  }
  for (Job* job : with_news) {
    send(*job);
  }
}

void Jobs::count(const Update& update) {
  metrics_.generated_tokens += update.kind == TENON_UPDATE_TOKEN ? 1 : 0;
  if (update.kind == TENON_UPDATE_END && update.tag != 0) {
    ++metrics_.answers[tenon_end_reason_name(update.reason)];
    metrics_.prompt_tokens += update.prompt_tokens;
    metrics_.cached_tokens += update.cached_tokens;
  }
}

void Jobs::take(Job& job, const Update& update) {
  const size_t part = Submission::part_in(update.tag);
  job.has_news = true;
  if (job.failure) {
    return;
  }
  if (update.kind == TENON_UPDATE_TOKEN) {
    const Clock::time_point now = Clock::now();
    const Clock::time_point last = std::exchange(job.last_tokens[part], now);
    if (last == Clock::time_point()) {
      metrics_.first_token.observe(seconds_between(job.arrival, now));
    } else {
      metrics_.between_tokens.observe(seconds_between(last, now));
    }
  }
  try {
    if (update.kind == TENON_UPDATE_END && update.reason == TENON_END_FAILED) {
      throw ApiError(update.is_clients_fault ? 400 : 500, update.text);
    }
    job.reply->take(part, update);
    account_for(job, part, update);
    job.open_parts -= update.kind == TENON_UPDATE_END ? 1 : 0;
  } catch (...) {
    job.failure = current_api_error();
  }
}

void Jobs::account_for(Job& job, size_t part, const Update& update) {
  if (job.streams && job.accepted && !job.reply->repeats_stream()) {
    return;
  }
  job.kept_scores += job.streams ? 0 : update.scores.size();
  if (job.kept_scores > kMostKeptScores) {
    throw ApiError(400, "the response is past the limit of " + std::to_string(kMostKeptScores) +
                            " log probabilities: ask for a stream");
  }
  job.kept_bytes += job.reply->bytes_added(part, update);
  if (job.kept_bytes > kMostKeptBytes) {
    throw ApiError(400, "the response is past the limit of " + std::to_string(kMostKeptBytes) +
                            " bytes: split the request");
  }
  if (!job.response_memory.resize(job.kept_bytes - std::min(job.kept_bytes, kOwnKeptBytes))) {
    throw ApiError(503,
                   "the responses that are under way are past the limit of " +
                       std::to_string(kAllKeptBytes) + " bytes: try again later",
                   "overloaded");
  }
}

/// A stream begins with its first token, so that a failure before then has a status of its own.
void Jobs::send(Job& job) {
  job.has_news = false;
  if (job.failure) {
    fail(job, *job.failure);
    return;
  }
  Exchange& exchange = *job.exchange;
  Reply& reply = *job.reply;
  const bool streams = job.streams;
  if (streams && !std::exchange(job.stream_has_begun, true)) {
    exchange.response_headers.emplace_back("X-Accel-Buffering", "no");
    exchange.begin_stream("text/event-stream");
  }
  if (job.open_parts > 0) {
    if (streams) {
      exchange.stream(reply.events());
    }
    return;
  }
  if (streams) {
    const std::string events = reply.events();
    exchange.end_stream(events + reply.finish());
  } else {
    exchange.respond(200, kJsonType, reply.finish());
  }
  metrics_.whole_request.observe(seconds_between(job.arrival, Clock::now()));
  drop(job);
}

void Jobs::fail(Job& job, const ApiError& error) {
  const ApiError shown = without_paths(error, model_);
  if (job.stream_has_begun) {
    job.exchange->end_stream(job.reply->fail(shown));
  } else {
    respond_with(*job.exchange, shown);
  }
  drop(job);
}

void Jobs::drop(Job& job) {
  job.submission->abandon();
  if (job.open_parts > 0) {
    for (const ModelThread::Ticket ticket : job.tickets) {
      model_thread_.cancel(ticket);
    }
  }
  parked_.erase(job.number);
  open_.erase(uint64_t{job.number});
}

}  // namespace tenon::host
