#include "driver/stream.hpp"

namespace tenon::cuda {

Stream::Stream(Context& context, std::optional<CUstream> lent)
    : context_(context), lent_(lent), end_(context), shared_(lent.has_value()) {
  if (!lent) {
    own_.emplace(context);
  }
  const Current current(context);
  context.check(context.driver.create_event(end_.place(), CU_EVENT_DISABLE_TIMING),
                "creating an event");
  const std::scoped_lock lock(context.streams().mutex_);
  context.streams().all_.push_back(this);
}

// Its work goes on, and still needs its memory.
Stream::~Stream() {
  Streams& streams = context_.streams();
  const std::scoped_lock lock(streams.mutex_);
  context_.clean_up([&] { hold_back(streams.follower_.get()); });
  std::erase(streams.all_, this);
}

CUstream Stream::share() {
  if (!shared_) {
    const Current current(context_);
    const std::scoped_lock lock(context_.streams().mutex_);
    context_.check(context_.driver.record_event(end_.get(), get()), "recording an event");
    shared_ = true;
  }
  return get();
}

void Stream::finish() {
  const Current current(context_);
  if (shared_) {
    context_.check(context_.driver.finish_event(end_.get()), "finishing a queue");
  }
  if (!is_captured()) {
    context_.check(context_.driver.finish_stream(get()), "finishing a queue");
  }
}

bool Stream::is_captured() const {
  if (!shared_) {
    return false;
  }
  // The default stream is part of any capture of a stream that waits for it.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return context_.driver.capture_status(get(), &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void Stream::hold_back(CUstream follower) const noexcept {
  const Driver& driver = context_.driver;
  if ((shared_ ? driver.query_event(end_.get()) : driver.query_stream(get())) == CUDA_SUCCESS) {
    return;
  }
  if (!shared_) {
    driver.record_event(end_.get(), get());
  }
  driver.stream_wait(follower, end_.get(), 0);
}

Submission::Submission(Stream& stream, Current::Calls calls)
    : stream_(stream), current_(stream.context_, calls) {
  require(!stream.is_captured(),
          "the application is capturing this CUDA stream, and Tenon's work cannot be captured: "
          "end the capture first, or use another stream");
  // That handle names another stream on each thread, and the queue may have changed threads.
  if (stream.get() == CU_STREAM_PER_THREAD) {
    Context& context = stream.context_;
    context.check(context.driver.stream_wait(stream.get(), stream.end_.get(), 0),
                  "ordering a queue's work");
  }
}

}  // namespace tenon::cuda
