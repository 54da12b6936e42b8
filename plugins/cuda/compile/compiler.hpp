// NVRTC, which turns a kernel's source into machine code with no device or driver.
#pragma once

#include <nvrtc.h>

#include "plan/entry.hpp"
#include "tenon/sdk/driver/library.hpp"

namespace tenon::cuda {

/// One of NVIDIA's libraries: the driver, NVRTC or NVML.
inline sdk::Library open_library(const std::string& path) {
  return sdk::Library({path}, "update it to CUDA 12 (driver 525) or later", TENON_DEVICE_FAILED);
}

struct Compiled {
  std::string image;  // a cubin; or PTX, for a device that is newer than the compiler
  std::string log;    // with each kernel's registers and spills
};

/// Thread-safe.
class Compiler {
 public:
  /// Throws TENON_UNAVAILABLE if there is no NVRTC whose major version is at most `newest_major`.
  explicit Compiler(int newest_major = 13);

  const std::string& version() const { return version_; }
  /// All that a kernel's machine code depends on.
  std::string key(const Dispatch& dispatch, const Target& target) const;
  Compiled compile(const Dispatch& dispatch, const Target& target) const;

 private:
  bool knows(const Target& target) const;
  std::vector<std::string> options(const Target& target) const;

  Library library_;
  std::string version_;
  int version_number_ = 0;
  std::vector<int> architectures_;
};

}  // namespace tenon::cuda
