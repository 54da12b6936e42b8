// A request on its way to the model: a worker reads its body, and submits its parts.
//
// It does so in short turns, so that a request of many parts holds up no other, and so that no
// worker waits while the model moves.
#pragma once

#include "server/model_thread.hpp"
#include "server/plan.hpp"

namespace tenon::host {

/// What all open requests may give the model together.
struct SubmissionQuotas {
  Quota parts{16384};
  Quota bytes{512 << 20};
};

/// One thread at a time has it, but any may call `abandon`. It holds its shares until it goes.
class Submission {
 public:
  /// What a turn has brought.
  struct Progress {
    /// These three come from the first turn, unless that refuses the request.
    std::unique_ptr<Reply> reply;
    size_t parts = 0;
    bool streams = false;

    std::vector<ModelThread::Ticket> tickets;
    std::optional<ApiError> refusal;
    bool is_complete = false;  // all parts are submitted
    std::string ignored;       // from the last turn: the members that have no effect
  };

  /// `number` starts from 1. `request` is its place among the open requests.
  Submission(uint64_t number, Endpoint endpoint, HttpBody body, Quota::Share request,
             const SubmissionQuotas& quotas);

  /// The tag of an update holds the numbers of its submission and its part.
  static uint64_t number_in(uint64_t tag) { return tag >> kPartBits; }
  static size_t part_in(uint64_t tag) { return tag & ((1U << kPartBits) - 1); }

  uint64_t number() const { return number_; }
  void take_turn(const ServedModel& model, ModelThread& thread) noexcept;
  Progress take_progress() { return std::exchange(progress_, {}); }
  void abandon() { abandoned_ = true; }

 private:
  static constexpr unsigned kPartBits = 16;

  void read(const ServedModel& model);
  void reserve(size_t body_bytes);
  /// Submits a prompt with all its copies. Returns false if the model is moving.
  bool submit_next(ModelThread& thread);

  const uint64_t number_;
  const Endpoint endpoint_;
  const SubmissionQuotas quotas_;
  HttpBody body_;
  Quota::Share request_;
  Quota::Share parts_;
  Quota::Share memory_;
  std::atomic<bool> abandoned_ = false;

  std::optional<Plan> plan_;
  size_t submitted_ = 0;
  std::vector<std::string> ignored_;
  Progress progress_;
};

}  // namespace tenon::host
