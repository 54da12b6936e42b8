// The one thread that uses the device. It steps the model, and moves it to another device.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "server/api_error.hpp"
#include "server/runner.hpp"

namespace tenon::host {

/// Any thread may call its methods. The callbacks are called on its own.
class ModelThread {
 public:
  struct Callbacks {
    std::function<void(std::vector<Update>)> updates;  // those of one step
    /// No request that was submitted gets another update.
    std::function<void(const ApiError&)> failure;
    /// A move has ended, for better or worse, so `submit` has an answer again.
    std::function<void()> moved;
  };
  struct Ticket {
    uint64_t placement;  // counts the moves, since each engine numbers its requests from 1
    uint64_t request;
  };
  struct Status {
    std::string device;
    std::string moving_to;  // or empty. It is `device` while the model is loaded there again
    std::optional<ApiError> failure;
    TenonEngineInfo counts;
  };
  using MoveCallback = std::function<void(std::optional<ApiError>)>;

  /// Loads the model on the runtime's default device, and throws if that fails.
  ModelThread(Runtime runtime, const ServedModel& model, Callbacks callbacks);
  ~ModelThread();

  /// While the model moves, it takes no request and gives no ticket.
  std::optional<Ticket> submit(const Json& request, uint64_t tag);
  void cancel(Ticket ticket);
  /// Requests that were submitted end first. If the device cannot take the model, it goes back.
  void move(const std::string& device, MoveCallback done);
  Status status() const;

 private:
  void run();
  /// Returns whether a request has yet to end.
  bool step();
  /// Fails all requests. Unless the device is lost, the model is then loaded again.
  void recover_from(const ApiError& error);
  void finish_move();
  std::optional<ApiError> load_elsewhere(const Status& before);
  void load_again();
  void load(const std::string& device);
  void unload();
  void fail(const ApiError& cause);

  const Runtime runtime_;
  const ServedModel& model_;
  const Callbacks callbacks_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  /// Only the thread changes it, and only while nothing is being submitted.
  std::unique_ptr<Runner> runner_;
  uint64_t placement_ = 0;
  int submitting_ = 0;
  int64_t earlier_preemptions_ = 0;
  Status status_{};
  MoveCallback on_moved_;  // empty unless a client has asked for the move
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tenon::host
