// One device's OpenCL context, which all its openings share: memory, programs and its failure.
#pragma once

#include <atomic>

#include "driver/hardware.hpp"
#include "tenon/sdk/driver/module_cache.hpp"

namespace tenon::opencl {

using Program = std::shared_ptr<std::remove_pointer_t<cl_program>>;

class Context {
 public:
  Context(const Api& functions, const Host& services, const Hardware& described);

  /// Throws TENON_DEVICE_FAILED once any work has failed.
  void check_health() const;
  /// Marks the device as failed, and throws.
  [[noreturn]] void lose(cl_int code, std::string_view action);
  /// Throws if a call that submits or awaits work failed, or an earlier one did. Only a lack of
  /// memory, or a grid that was refused, leaves the device working.
  void check_work(cl_int code, std::string_view action);
  /// The same for one step of a launch or a replay. If that has `begun`, a refusal is
  /// TENON_INTERNAL, since TENON_OUT_OF_MEMORY would say that nothing has changed.
  void check_launch(cl_int code, cl_command_queue queue, bool begun);
  /// For the other calls, whose failure is their own.
  static void check(cl_int code, std::string_view action);

  /// Its commands note their times.
  Owned<cl_command_queue> create_queue();
  /// The program of that source, which kernels share and the host's cache keeps. Source that does
  /// not build is TENON_COMPILE_FAILED, with the compiler's log.
  Program program(const std::string& name, const std::string& source, const Tier& tier);
  /// The kernel `tenon_NAME` of a kernel file that stands alone.
  Owned<cl_kernel> own_kernel(const std::string& name);

  cl_context handle() const { return context_.get(); }
  /// For the plugin's own work. It has the properties of every other queue.
  cl_command_queue own_queue() const { return queue_.get(); }

  const Api& api;
  const Host& host;
  const Hardware& hardware;
  std::atomic<uint64_t> allocated_bytes = 0;

 private:
  /// Waits for the queue's work, and says whether it succeeded.
  bool completes(cl_command_queue queue) const;
  Owned<cl_program> from_binary(const std::string& binary, const std::string& options);
  Owned<cl_program> from_source(const std::string& name, const std::string& source,
                                const std::string& options);
  std::string binary_of(cl_program program) const;

  Owned<cl_context> context_{nullptr, nullptr};
  Owned<cl_command_queue> queue_{nullptr, nullptr};
  std::atomic<cl_int> failure_ = CL_SUCCESS;
  sdk::ModuleCache<Program> programs_;
};

std::shared_ptr<Queue> make_queue(Context& context);

class DeviceBuffer final : public Buffer {
 public:
  DeviceBuffer(Context& context, uint64_t bytes);

  static cl_mem of(const Region& region) {
    return static_cast<const DeviceBuffer&>(*region.buffer).memory_.get();
  }
  /// Where the region starts in that memory.
  static uint64_t offset_of(const Region& region) {
    return static_cast<const DeviceBuffer&>(*region.buffer).start_ + region.offset;
  }

 private:
  /// A share of the device's memory. It is counted first, so no two threads take the same room.
  struct Claim : sdk::NotCopyable {
    Claim(Context& owner, uint64_t wanted);
    ~Claim() { context.allocated_bytes -= bytes; }

    Context& context;
    uint64_t bytes;
  };

  /// Asks a kernel for the memory's first aligned address.
  cl_int find_start();

  Claim claim_;
  Owned<cl_mem> memory_{nullptr, nullptr};
  uint64_t start_ = 0;
};

}  // namespace tenon::opencl
