#include "server/submission.hpp"

namespace tenon::host {
namespace {

/// A turn ends with the first prompt that is submitted after this time.
constexpr std::chrono::milliseconds kTurn{20};
constexpr size_t kMostIgnored = 16;

/// About what the server and the engine keep of a request: a text also as its tokens, and JSON as a
/// tree.
constexpr size_t kBytesOfCharacter = 4;
constexpr size_t kBytesOfValue = 48;
constexpr size_t kMostRequestBytes = 64 << 20;

size_t memory_for(const Json& json) {
  const JsonSize size = size_of(json);
  return kBytesOfCharacter * size.characters + kBytesOfValue * size.values;
}

std::string listed_for_header(const std::vector<std::string>& paths) {
  std::string list;
  for (const std::string& path : std::span(paths).first(std::min(paths.size(), kMostIgnored))) {
    list += (list.empty() ? "" : ", ") + path;
  }
  return paths.size() > kMostIgnored ? list + ", ..." : list;
}

[[noreturn]] void refuse_for_now(const Quota& quota, const std::string& things) {
  throw ApiError(503,
                 "the server is at its limit of " + std::to_string(quota.limit()) + ' ' + things +
                     ": try again later",
                 "overloaded");
}

}  // namespace

Submission::Submission(uint64_t number, Endpoint endpoint, HttpBody body, Quota::Share request,
                       const SubmissionQuotas& quotas)
    : number_(number),
      endpoint_(endpoint),
      quotas_(quotas),
      body_(std::move(body)),
      request_(std::move(request)),
      parts_(quotas.parts),
      memory_(quotas.bytes) {}

void Submission::take_turn(const ServedModel& model, ModelThread& thread) noexcept {
  using Clock = std::chrono::steady_clock;
  try {
    if (!plan_ && !abandoned_) {
      read(model);
    }
    const Clock::time_point end = Clock::now() + kTurn;
    for (bool goes_on = true; goes_on && !abandoned_;) {
      goes_on = submit_next(thread) && submitted_ < parts_.size() && Clock::now() < end;
    }
    progress_.is_complete = plan_ && submitted_ == parts_.size();
  } catch (...) {
    progress_.refusal = current_api_error();
  }
  if (progress_.is_complete || progress_.refusal || abandoned_) {
    progress_.ignored = listed_for_header(ignored_);
    plan_.reset();
  }
}

void Submission::read(const ServedModel& model) {
  const HttpBody given = std::move(body_);
  const Json json = parse_bounded(given.text, "the body");
  Members body(json);
  body.text("model");  // there is only one, whatever a client calls it
  plan_ = endpoint_(body, model);
  ignored_ = body.unread(kMostIgnored + 1);
  reserve(given.text.size());
  progress_.reply = std::move(plan_->reply);
  progress_.parts = parts_.size();
  progress_.streams = plan_->streams;
}

/// The body counts too, since a response may repeat much of it.
void Submission::reserve(size_t body_bytes) {
  const size_t parts = plan_->prompts.size() * plan_->copies;
  size_t bytes = parts * memory_for(plan_->settings);
  for (const Json& prompt : plan_->prompts) {
    bytes += plan_->copies * memory_for(prompt);
  }
  if (bytes > kMostRequestBytes) {
    throw ApiError(400, "the request would take " + std::to_string(bytes) +
                            " bytes of memory, past the limit of " +
                            std::to_string(kMostRequestBytes) +
                            ": lower n, or send less in prompts, tools and schemas");
  }
  if (!parts_.take(parts)) {
    refuse_for_now(quotas_.parts, "answers and embeddings");
  }
  if (!memory_.take(bytes + kBytesOfCharacter * body_bytes)) {
    refuse_for_now(quotas_.bytes, "bytes of memory for requests");
  }
}

bool Submission::submit_next(ModelThread& thread) {
  Json request = plan_->prompts[submitted_ / plan_->copies];
  request.update(plan_->settings);
  request["copies"] = plan_->copies;
  try {
    const std::optional<ModelThread::Ticket> first =
        thread.submit(request, number_ << kPartBits | submitted_);
    if (!first) {
      return false;
    }
    for (size_t copy = 0; copy < plan_->copies; ++copy) {
      progress_.tickets.push_back({first->placement, first->request + copy});
    }
    submitted_ += plan_->copies;
  } catch (const Error& refusal) {
    const std::vector<std::string> dropped =
        plan_->loose_schemas.loosen(refusal.what(), plan_->settings);
    if (dropped.empty()) {
      throw;
    }
    ignored_.insert(ignored_.begin(), dropped.begin(), dropped.end());
  }
  return true;
}

}  // namespace tenon::host
