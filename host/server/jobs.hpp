// The requests that need the model, from their arrival to their response's end.
//
// The workers read a request and submit its parts, in turns. The model's thread hands over the
// updates of each step at once, and the network thread then writes once to each stream with news.
#pragma once

#include <unordered_map>

#include "server/metrics.hpp"
#include "server/model_thread.hpp"
#include "server/submission.hpp"
#include "server/workers.hpp"

namespace tenon::host {

/// Its methods are for the network thread.
class Jobs {
 public:
  Jobs(HttpServer& http, const Runtime& runtime, const ServedModel& model, Metrics& metrics,
       size_t most_requests);
  ~Jobs();

  /// Throws an ApiError if there is no room for the request.
  void start(std::shared_ptr<Exchange> exchange, Endpoint endpoint);
  size_t size() const { return open_.size(); }
  ModelThread& model_thread() { return model_thread_; }

 private:
  struct Job;

  /// Lends the job's submission to a worker, which hands it back to `end_turn`.
  void start_turn(Job& job);
  void end_turn(const std::shared_ptr<Submission>& submission);
  void resume_parked();
  void deliver(std::vector<Update> updates);
  void count(const Update& update);
  void take(Job& job, const Update& update);
  /// Throws an ApiError if the response cannot grow by an update that it has taken.
  static void account_for(Job& job, size_t part, const Update& update);
  /// These three may end the job, which is then gone.
  void send(Job& job);
  void fail(Job& job, const ApiError& error);
  void drop(Job& job);

  HttpServer& http_;
  const ServedModel& model_;
  Metrics& metrics_;
  Quota requests_;
  SubmissionQuotas submitted_;
  Quota response_bytes_;
  std::unordered_map<uint64_t, std::unique_ptr<Job>> open_;
  std::set<uint64_t> parked_;  // the jobs that wait for a move to end
  uint64_t last_number_ = 0;
  ModelThread model_thread_;
  Workers workers_;
};

}  // namespace tenon::host
