// The queues' streams, and waiting for their work alone. CUDA's wait for the whole GPU would take
// as long as the application's own work, and spoil any capture of a stream that is under way.
#pragma once

#include <vector>

#include "driver/context.hpp"

namespace tenon::cuda {

/// A new stream, whose work does not wait for CUDA's default stream.
class OwnStream : public Owned<CUstream, &Driver::destroy_stream> {
 public:
  explicit OwnStream(Context& context) : Owned(context) {
    const Current current(context);
    context.check(context.driver.create_stream(place(), CU_STREAM_NON_BLOCKING),
                  "creating a stream");
  }
};

/// A queue's stream. It is *shared* if the application has lent it or asked for it. The application
/// may capture such a stream at any time between two calls, so the end of the queue's work is
/// marked at each submission, and nothing else touches the stream.
class Stream {
 public:
  Stream(Context& context, std::optional<CUstream> lent);
  ~Stream();

  CUstream get() const { return lent_ ? *lent_ : own_->get(); }
  CUstream share();
  void finish();

 private:
  friend class Streams;
  friend class Submission;

  bool is_captured() const;
  /// Makes `follower` wait for this queue's work so far, if that is not done.
  void hold_back(CUstream follower) const noexcept;

  Context& context_;
  std::optional<CUstream> lent_;
  std::optional<OwnStream> own_;
  Owned<CUevent, &Driver::destroy_event> end_;
  bool shared_;  // changed by the queue's thread, under the lock of Streams
};

/// A scope that gives work to a stream. It throws if the application is capturing that.
class Submission {
 public:
  explicit Submission(Stream& stream, Current::Calls calls = Current::kAnyCall);

  ~Submission() {
    if (stream_.shared_) {
      stream_.context_.driver.record_event(stream_.end_.get(), stream_.get());
    }
  }

 private:
  Stream& stream_;
  Current current_;
};

/// All the queues of a GPU. Thread-safe; the caller has made the context current.
class Streams {
 public:
  explicit Streams(Context& context) : driver_(context.driver), follower_(context) {}

  /// Calls `submit` with a stream that runs after all the work that the queues have been given.
  template <class Submit>
  void after_work(Submit submit) {
    const std::scoped_lock lock(mutex_);
    for (const Stream* stream : all_) {
      stream->hold_back(follower_.get());
    }
    submit(follower_.get());
  }

  /// Waits for that work, and for what was submitted after it.
  CUresult finish() {
    after_work([](CUstream) {});
    return driver_.finish_stream(follower_.get());
  }

 private:
  friend class Stream;

  const Driver& driver_;
  OwnStream follower_;
  std::mutex mutex_;
  std::vector<const Stream*> all_;
};

}  // namespace tenon::cuda
