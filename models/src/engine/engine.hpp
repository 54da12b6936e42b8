// Takes requests through the scheduler's runs, and turns the runs' results into updates.
//
// A GPU waits for the host only from the reading of one run's tokens to the submitting of the next
// run. The text, the sinks and the next picks all come after that, while it works.
#pragma once

#include <map>

#include "engine/inbox.hpp"
#include "engine/mean_state.hpp"
#include "engine/runner.hpp"
#include "sampling/batch_sampler.hpp"

namespace tenon::models {

class Engine {
 public:
  Engine(const Context& context, const Model& model, std::shared_ptr<const Tokenizer> tokenizer,
         const TenonSessionOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  int64_t context_length() const { return facts_.context_length; }
  /// Any thread may use these two.
  uint64_t submit(std::string_view json, uint64_t tag);
  Inbox& inbox() const { return inbox_; }

  /// Returns the number of requests that have not ended.
  uint64_t step(const UpdateSink& sink);
  void warm_up();
  void tune(int64_t tokens, TenonTuningSink sink, void* user) const;
  void score(std::span<const int32_t> tokens, float* logits);
  void embed(std::span<const int32_t> tokens, TenonPooling pooling, float* embedding);

 private:
  struct Job {
    Sequence sequence;
    std::unique_ptr<Generation> generation;
    MeanState states{};
    /// Those that wait for its mask. It takes part in no run meanwhile.
    std::vector<float> late_logits{};
  };

  /// A run that was submitted. Its requests go by number, since they may end before it does.
  struct Flight {
    struct Part {
      uint64_t request;
      int64_t position;
      int64_t count;
      bool is_last;  // of the request's tokens so far
      bool lacks_mask = false;
    };

    std::vector<Part> parts;
    int64_t first_row = 0;
    enum class Picks : uint8_t { Undecided, Likeliest, Submitted } picks = Picks::Undecided;
  };

  /// What a request has yet to be told.
  struct Result {
    uint64_t request;
    int32_t token;
    std::vector<float> values;  // its embedding, or the logits for its log probabilities
  };

  /// How long a step waits for masks before it goes on without their requests.
  static constexpr std::chrono::milliseconds kMaskPatience{5};

  /// A cancelled step goes on later, and a lost device fails all requests.
  static bool fails_only_its_run(const Error& error) {
    return error.status() != TENON_CANCELLED && error.status() != TENON_DEVICE_FAILED;
  }

  Job* find(uint64_t request);
  void take_requests(const UpdateSink& sink);
  void take_cancels(const UpdateSink& sink);
  void run_round(const UpdateSink& sink);
  /// Returns whether the round had another run.
  bool launch(const UpdateSink& sink);
  /// The generation that takes a token from this part, or null.
  Generation* picker_of(const Flight::Part& part);
  void submit_picks();
  void start_picks();
  void collect();
  /// The logits of the rows that ask for log probabilities or lack their mask, and else nothing.
  std::vector<std::vector<float>> read_wanted_logits();
  void take_token(Job& job, int32_t token, std::vector<float> logits);
  /// Picks for the requests whose masks have come, by then. No run may be under way.
  void pick_late(Mask::Clock::duration patience, const UpdateSink& sink);
  void collect_embedding(Job& job, const Flight::Part& part, int64_t row);
  void deliver(const UpdateSink& sink);
  /// Runs `work` on the flight. If it fails, so do the flight's requests.
  void on_flight(void (Engine::*work)(), const UpdateSink& sink);
  void fail_flight(const Error& error, const UpdateSink& sink);
  void drop(Job& job);
  uint64_t publish();
  /// Runs the tokens before all requests, and calls `take` after each chunk with its first row and
  /// its number of rows.
  void run_apart(std::span<const int32_t> tokens, bool all_rows,
                 const std::function<void(int64_t, int64_t)>& take);

  Context context_;
  Runner runner_;
  Scheduler scheduler_;
  EngineFacts facts_;
  int64_t width_;
  BatchSampler sampler_;
  std::mutex constraints_mutex_;
  Constraints constraints_;
  mutable Inbox inbox_;
  std::map<uint64_t, Job> jobs_;
  MaskFiller masks_;
  std::vector<uint64_t> late_;  // the requests that have late logits
  std::optional<Flight> flight_;
  std::vector<Result> results_;
  int64_t steps_ = 0;
  int64_t generated_tokens_ = 0;
  bool was_cancelled_ = false;  // then its user is in a hurry to leave
};

}  // namespace tenon::models
