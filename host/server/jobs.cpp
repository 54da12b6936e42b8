#include "server/jobs.hpp"

#include <algorithm>

namespace tenon::host {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kWorkers = 4;
constexpr size_t kMostParts = 16384;
/// Of a response that is kept until its end. Each takes about 70 bytes.
constexpr size_t kMostKeptScores = 1 << 19;
/// A tag is the job's number, from 1, and then so many bits for the part's.
constexpr unsigned kPartBits = 16;

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

std::string listed_for_header(const std::vector<std::string>& keys) {
  constexpr size_t kMostKeys = 16;
  std::string list;
  for (const std::string& key : std::span(keys).first(std::min(keys.size(), kMostKeys))) {
    list += (list.empty() ? "" : ", ") + shortened(key);
  }
  return list;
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

/// It belongs to a worker until that hands it back.
struct Jobs::Submission {
  uint64_t number;
  Endpoint endpoint;
  HttpBody body;
  Quota::Share request;
  Quota::Share parts;
  std::atomic<bool> abandoned = false;  // the network thread may set it at any time

  bool streams = false;
  std::unique_ptr<Reply> reply{};
  std::vector<ModelThread::Ticket> tickets{};
  std::vector<std::string> ignored{};
  std::optional<ApiError> refusal{};
};

struct Jobs::Job {
  std::shared_ptr<Exchange> exchange;
  std::shared_ptr<Submission> submission;
  Clock::time_point arrival = Clock::now();

  /// Until then, a later part may yet be refused, and so the updates wait.
  bool accepted = false;
  std::vector<Update> early_updates{};
  std::vector<Clock::time_point> last_tokens{};  // of each part
  size_t open_parts = 0;
  size_t scores = 0;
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
      parts_(kMostParts),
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
                         }}),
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
  const std::shared_ptr<Submission> submission(new Submission{
      number, endpoint, std::move(exchange->request.body), std::move(room), Quota::Share(parts_)});
  exchange->on_leave = [this, number] { drop(*open_.at(number)); };
  open_[number].reset(new Job{std::move(exchange), submission});
  workers_.post([this, held = submission]() mutable {
    try {
      submit(*held);
    } catch (...) {
      held->refusal = current_api_error();
    }
    held->body = {};
    http_.post([this, handed = std::move(held)] { accept(handed); });
  });
}

void Jobs::submit(Submission& submission) {
  if (submission.abandoned) {
    return;
  }
  const Json json = parse_bounded(submission.body.text, "the body");
  Members body(json);
  body.text("model");  // there is only one, whatever a client calls it
  Plan plan = submission.endpoint(body, model_);
  submission.ignored = body.unread();
  submission.streams = plan.streams;
  submission.reply = std::move(plan.reply);

  const size_t parts = plan.prompts.size() * plan.copies;
  if (!submission.parts.take(parts)) {
    throw ApiError(503,
                   "the server is at its limit of " + std::to_string(kMostParts) +
                       " answers and embeddings: try again later",
                   "overloaded");
  }
  const Json seed = plan.settings.value("seed", Json());
  for (Json& request : plan.prompts) {
    request.update(plan.settings);
    for (size_t copy = 0; copy < plan.copies && !submission.abandoned; ++copy) {
      if (seed.is_number_integer()) {
        request["seed"] = seed.get<uint64_t>() + copy;
      }
      const uint64_t tag = submission.number << kPartBits | submission.tickets.size();
      submission.tickets.push_back(model_thread_.submit(request, tag));
    }
    request = nullptr;
  }
}

void Jobs::accept(const std::shared_ptr<Submission>& submission) {
  const auto found = open_.find(submission->number);
  if (found == open_.end()) {
    for (const ModelThread::Ticket ticket : submission->tickets) {
      model_thread_.cancel(ticket);
    }
    return;
  }
  Job& job = *found->second;
  job.accepted = true;
  job.open_parts = submission->tickets.size();
  job.last_tokens.resize(job.open_parts);
  job.failure = submission->refusal;
  if (!submission->ignored.empty()) {
    job.exchange->response_headers.emplace_back("Tenon-Ignored",
                                                listed_for_header(submission->ignored));
  }
  for (const Update& update : std::exchange(job.early_updates, {})) {
    take(job, update);
  }
  if (job.has_news || job.failure) {
    send(job);
  }
}

void Jobs::deliver(std::vector<Update> updates) {
  std::vector<Job*> with_news;
  for (Update& update : updates) {
    count(update);
    const auto found = open_.find(update.tag >> kPartBits);
    if (found == open_.end()) {
      continue;
    }
    Job& job = *found->second;
    if (!job.accepted) {
      job.early_updates.push_back(std::move(update));
      continue;
    }
    if (!job.has_news) {
      with_news.push_back(&job);
    }
    take(job, update);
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
  const size_t part = update.tag & ((1U << kPartBits) - 1);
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
  job.scores += job.submission->streams ? 0 : update.scores.size();
  try {
    if (job.scores > kMostKeptScores) {
      throw ApiError(400, "the response is past the limit of " + std::to_string(kMostKeptScores) +
                              " log probabilities: ask for a stream");
    }
    if (update.kind == TENON_UPDATE_END && update.reason == TENON_END_FAILED) {
      throw ApiError(update.is_clients_fault ? 400 : 500, update.text);
    }
    job.submission->reply->take(part, update);
    job.open_parts -= update.kind == TENON_UPDATE_END ? 1 : 0;
  } catch (...) {
    job.failure = current_api_error();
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
  Reply& reply = *job.submission->reply;
  const bool streams = job.submission->streams;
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
    job.exchange->end_stream(job.submission->reply->fail(shown));
  } else {
    respond_with(*job.exchange, shown);
  }
  drop(job);
}

void Jobs::drop(Job& job) {
  Submission& submission = *job.submission;
  submission.abandoned = true;
  if (job.open_parts > 0) {
    for (const ModelThread::Ticket ticket : submission.tickets) {
      model_thread_.cancel(ticket);
    }
  }
  open_.erase(uint64_t{submission.number});
}

}  // namespace tenon::host
