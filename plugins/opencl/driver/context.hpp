// One device's OpenCL context, which all its openings share: memory, programs and its failure.
#pragma once

#include <atomic>
#include <mutex>

#include "driver/hardware.hpp"

namespace tenon::opencl {

class Context {
 public:
  Context(const Api& functions, const Host& services, const Hardware& described);

  /// Throws if a call that submits or awaits work failed, or an earlier one did. Only a lack of
  /// memory, or a grid that was refused, leaves the device working.
  void check_work(cl_int code, std::string_view action);
  /// For the other calls, whose failure is their own.
  static void check(cl_int code, std::string_view action);

  /// Its commands note their times.
  Owned<cl_command_queue> create_queue();
  /// The program of that source, built once in a process and kept in the host's cache. A failure
  /// is TENON_COMPILE_FAILED, with the compiler's log.
  cl_program program(const std::string& name, const std::string& source, const Tier& tier);

  cl_context handle() const { return context_.get(); }
  /// For the plugin's own work. It has the properties of every other queue.
  cl_command_queue own_queue() const { return queue_.get(); }

  const Api& api;
  const Host& host;
  const Hardware& hardware;
  std::atomic<uint64_t> allocated_bytes = 0;

 private:
  struct Built {
    std::mutex mutex;
    Owned<cl_program> program{nullptr, nullptr};
  };

  Owned<cl_program> from_binary(const std::string& binary, const std::string& options);
  Owned<cl_program> from_source(const std::string& name, const std::string& source,
                                const std::string& options);
  std::string binary_of(cl_program program) const;

  Owned<cl_context> context_{nullptr, nullptr};
  Owned<cl_command_queue> queue_{nullptr, nullptr};
  std::atomic<cl_int> failure_ = CL_SUCCESS;
  std::mutex programs_mutex_;
  std::map<std::string, Built> programs_;
};

class DeviceBuffer final : public Buffer {
 public:
  DeviceBuffer(Context& context, uint64_t bytes);
  ~DeviceBuffer() override { context_.allocated_bytes -= bytes_; }

  static cl_mem of(const Region& region) {
    return static_cast<const DeviceBuffer&>(*region.buffer).memory_.get();
  }

 private:
  Context& context_;
  uint64_t bytes_;
  Owned<cl_mem> memory_{nullptr, nullptr};
};

}  // namespace tenon::opencl
