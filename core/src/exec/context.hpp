// A context: the chosen device, those that it may fall back on, and tensors in its memory.
#pragma once

#include <chrono>

#include "memory/constant_pool.hpp"
#include "tuning/tuner.hpp"

namespace tenon::core {

using BufferFilter = std::function<bool(const Buffer&)>;

/// Work that is queued on the host, and must be submitted before the context does anything else.
class Backlog {
 public:
  Backlog() = default;
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  virtual ~Backlog() = default;
  /// Submits all that can run, and throws the error of an op that cannot, which stays queued.
  virtual void flush() = 0;
  /// The same, but it throws only if such an op reads a buffer that is about to be written.
  virtual void flush_before_writing(const BufferFilter& is_written) = 0;
  /// Lets go of the memory that it keeps only to save time, and returns whether there was any.
  virtual bool release_idle_memory() = 0;
};

class Context {
 public:
  Context(std::shared_ptr<const Runtime> runtime, const Offer& chosen,
          std::optional<void*> stream = {});
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const Runtime& runtime() const { return *runtime_; }
  /// Device 0 is the chosen one. Any other is numbered, and opened, when it is first needed.
  const Device& device(size_t number = 0);
  const Offer& chosen() const { return *offers_[0]; }
  /// Whether the chosen device declines a copy whose length is a symbol, and takes it at a constant
  /// length, as the compiler of an NPU does.
  bool needs_fixed_sizes();

  /// Those that may take an op, in the order of automatic choice: no software device.
  std::vector<size_t> other_devices();
  std::optional<size_t> processor();
  const std::shared_ptr<const Runtime>& shared_runtime() const { return runtime_; }
  const Offer& offer(size_t number) const { return *offers_[number]; }
  Tuner& tuner(size_t number);

  /// By device, request and choice. It is emptied when it grows large: plans keep their own.
  std::map<std::string, Kernel> kernels;
  ConstantPool constants;
  std::vector<Backlog*> streams;
  /// These three do as Backlog says, for each stream.
  void flush_streams();
  void flush_before_writing(const BufferFilter& is_written);
  bool release_idle_memory();

  TenonWatcher watcher = nullptr;
  void* watcher_user = nullptr;
  /// Throws TENON_CANCELLED if the watcher says so.
  void report(const char* stage, uint64_t done, uint64_t total) const;

  void start_timer();
  double stop_timer();

 private:
  size_t number_of(const Offer& offer);

  std::shared_ptr<const Runtime> runtime_;
  std::vector<const Offer*> offers_;
  std::map<size_t, Device> devices_;
  std::map<size_t, Tuner> tuners_;
  std::optional<bool> needs_fixed_sizes_;
  Event started_;
  std::optional<std::chrono::steady_clock::time_point> started_on_host_;
};

/// Dense. Only a state that did not fit is on another device of its context than the chosen one.
struct Tensor {
  std::shared_ptr<Context> context;
  Region region;
  TenonType type = TENON_TYPE_NONE;
  std::vector<int64_t> shape;
  size_t device = 0;

  void require_on_device() const;
  uint64_t bytes() const;
  bool overlaps(const Tensor& other) const;
  /// "f32[2, 3]"
  std::string describe() const;
};

}  // namespace tenon::core
