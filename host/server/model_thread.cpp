#include "server/model_thread.hpp"

#include "console.hpp"

namespace tenon::host {
namespace {

constexpr std::chrono::seconds kBetweenLoads{5};

bool is_device_lost(const ApiError& error) { return error.code == "device_lost"; }

}  // namespace

ModelThread::ModelThread(Runtime runtime, const ServedModel& model, Callbacks callbacks)
    : runtime_(std::move(runtime)), model_(model), callbacks_(std::move(callbacks)) {
  load("");
  thread_ = std::thread([this] { run(); });
}

ModelThread::~ModelThread() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  if (runner_) {
    runner_->wake();
  }
  changed_.notify_all();
  lock.unlock();
  thread_.join();
}

std::optional<ModelThread::Ticket> ModelThread::submit(const Json& request, uint64_t tag) {
  std::unique_lock lock(mutex_);
  if (!status_.moving_to.empty()) {
    return std::nullopt;
  }
  if (status_.failure) {
    throw *status_.failure;
  }
  Runner& runner = *runner_;
  const uint64_t placement = placement_;
  ++submitting_;
  lock.unlock();

  const auto leave = [&](Runner*) {
    lock.lock();
    --submitting_;
    if (!status_.moving_to.empty()) {
      runner.wake();
    }
    changed_.notify_all();
  };
  const std::unique_ptr<Runner, decltype(leave)> in_use(&runner, leave);
  return Ticket{placement, in_use->submit(request, tag)};
}

void ModelThread::cancel(Ticket ticket) {
  const std::scoped_lock lock(mutex_);
  if (runner_ && ticket.placement == placement_) {
    runner_->cancel(ticket.request);
  }
}

void ModelThread::move(const std::string& device, MoveCallback done) {
  const std::scoped_lock lock(mutex_);
  if (!status_.moving_to.empty()) {
    throw ApiError(409, "the model is already moving to " + status_.moving_to);
  }
  if (device == status_.device && !status_.failure) {
    done(std::nullopt);
    return;
  }
  status_.moving_to = device;
  on_moved_ = std::move(done);
  if (runner_) {
    runner_->wake();
  }
  changed_.notify_all();
}

ModelThread::Status ModelThread::status() const {
  const std::scoped_lock lock(mutex_);
  Status now = status_;
  now.counts = runner_ ? runner_->info() : TenonEngineInfo{};
  now.counts.preemptions += earlier_preemptions_;
  return now;
}

void ModelThread::run() {
  for (;;) {
    std::unique_lock lock(mutex_);
    const auto has_work = [&] { return runner_ || stopping_ || !status_.moving_to.empty(); };
    if (!changed_.wait_for(lock, kBetweenLoads, has_work)) {
      const bool may_mend = status_.failure && !is_device_lost(*status_.failure);
      lock.unlock();
      if (may_mend) {
        load_again();
      }
      continue;
    }
    if (stopping_) {
      return;
    }
    const bool no_more_requests = !status_.moving_to.empty() && submitting_ == 0;
    lock.unlock();
    const bool busy = runner_ && step();
    if (!busy && no_more_requests) {
      finish_move();
    } else if (!busy && runner_) {
      runner_->wait();
    }
  }
}

bool ModelThread::step() try {
  std::vector<Update> updates;
  const bool busy = runner_->step(updates);
  if (!updates.empty()) {
    callbacks_.updates(std::move(updates));
  }
  return busy;
} catch (...) {
  recover_from(current_api_error());
  return false;
}

void ModelThread::recover_from(const ApiError& error) {
  if (is_device_lost(error)) {
    fail(error);
    callbacks_.failure(*status().failure);
  } else {
    notice(std::string("a step has failed, so the model is loaded again: ") + error.what());
    std::unique_lock lock(mutex_);
    if (status_.moving_to.empty()) {
      status_.moving_to = status_.device;
    }
    lock.unlock();
    // Whatever its status, no one request is known to be the cause.
    callbacks_.failure({error.status == 503 ? 503 : 500,
                        std::string("a step of the model has failed: ") + error.what(),
                        error.status == 503 ? error.code : ""});
  }
  unload();
}

/// Two plugins may reach one memory, so the model leaves its device before it goes to the next.
void ModelThread::finish_move() {
  const Status before = status();
  unload();
  std::optional<ApiError> refusal;
  if (on_moved_) {
    refusal = load_elsewhere(before);
  }
  if (!on_moved_ || (refusal && !before.failure)) {
    load_again();
  }
  const std::scoped_lock lock(mutex_);
  status_.moving_to.clear();
  callbacks_.moved();
  if (on_moved_) {
    std::exchange(on_moved_, nullptr)(refusal);
  }
}

std::optional<ApiError> ModelThread::load_elsewhere(const Status& before) try {
  load(before.moving_to);
  notice("the model has moved to " + before.moving_to);
  return std::nullopt;
} catch (...) {
  const ApiError refusal(
      503, "cannot move the model to " + before.moving_to + ": " + current_api_error().what(),
      "move_failed");
  notice(refusal.what());
  return refusal;
}

void ModelThread::load_again() try { load(status().device); } catch (...) {
  fail(current_api_error());
}

void ModelThread::load(const std::string& device) {
  const Context context(runtime_, device);
  std::unique_ptr<Runner> runner = model_.open(context);
  const std::scoped_lock lock(mutex_);
  runner_ = std::move(runner);
  ++placement_;
  status_.device = context.device().id;
  status_.failure.reset();
}

void ModelThread::unload() {
  std::unique_ptr<Runner> leaving;  // it goes after the lock is free, since that takes long
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return submitting_ == 0; });
  earlier_preemptions_ += runner_ ? runner_->info().preemptions : 0;
  leaving = std::move(runner_);
}

void ModelThread::fail(const ApiError& cause) {
  const std::string device = status().device;
  const ApiError failure =
      is_device_lost(cause)
          ? ApiError(503, "the device " + device + " has failed: " + cause.what(), cause.code)
          : ApiError(503, "cannot load the model on " + device + " again: " + cause.what(),
                     "model_unavailable");
  notice(failure.what());
  const std::scoped_lock lock(mutex_);
  status_.failure = failure;
}

}  // namespace tenon::host
