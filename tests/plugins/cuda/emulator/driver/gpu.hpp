// The emulated GPU behind the driver's entry points. These variables set it up:
//
//   TENON_TEST_CUDA_ARCHITECTURE     75, 80 (the default) or 90
//   TENON_TEST_CUDA_MULTIPROCESSORS  4 by default, so that grids stay small
//   TENON_TEST_CUDA_TRACE            a file, which gets a line for each launch
#pragma once

#include <cstdio>
#include <mutex>

#include "fault.hpp"
#include "machine/memory.hpp"

namespace tenon::emulator {

struct Gpu {
  static Gpu& get();

  /// The most that one CTA may have.
  int shared_bytes() const;

  int architecture = 0;
  int multiprocessors = 0;
  std::string trace_file;
  std::mutex mutex;
  GlobalMemory memory;
  CUresult failure = CUDA_SUCCESS;  // of a kernel: all later work fails with it
};

inline void print(const Fault& fault) {
  if (!fault.message.empty()) {
    std::fprintf(stderr, "CUDA emulator: %s\n", fault.message.c_str());
  }
}

/// Runs an entry point's work, one call at a time. Prints a fault, and returns its result.
template <class Work>
CUresult enter_driver(Work work) {
  Gpu& gpu = Gpu::get();
  const std::scoped_lock lock(gpu.mutex);
  try {
    work(gpu);
    return CUDA_SUCCESS;
  } catch (const Fault& fault) {
    print(fault);
    return fault.result;
  }
}

/// The same, for work that fails once a kernel has failed.
template <class Work>
CUresult submit(Work work) {
  return enter_driver([&](Gpu& gpu) {
    if (gpu.failure != CUDA_SUCCESS) {
      throw Fault{gpu.failure, ""};
    }
    work(gpu);
  });
}

}  // namespace tenon::emulator
