// The speed of the standard kernels on a device, beside that device's roofline.
#pragma once

#include "runner/supervisor.hpp"
#include "speed/kernels.hpp"

namespace tenon::conformance {

/// A rate for each Resource: bytes, or multiplications and additions, a second. 0 is unknown.
using Rates = std::array<double, 3>;

/// The most that a device can do with one resource, and where that figure comes from.
struct Roof {
  enum class Source {
    None,
    Stated,     // by whoever runs the suite, from a data sheet
    Processor,  // the device is the host's processor, and the suite's own loops reach this
    Kernel      // nothing is known but the best that this plugin did
  };

  Source source = Source::None;
  double rate = 0;
  std::string kernel{};  // that set it
};

struct KernelSpeed {
  const StandardKernel* kernel;
  Result result;
  // These have values only if it passed.
  int64_t size = 0;
  double seconds = 0;  // of one launch
  bool by_timestamps = false;

  double rate() const { return seconds > 0 ? kernel->amount(size) / seconds : 0; }
};

struct Speed {
  std::vector<KernelSpeed> kernels;
  std::array<Roof, 3> roofs;  // for each Resource

  /// None for a kernel that set its own roof, of which 100% would say nothing.
  std::optional<double> share(const KernelSpeed& each) const;
};

/// Times one kernel after another, in a child process.
Speed measure_speed(const Target& target, double seconds_per_kernel, const Rates& stated);

}  // namespace tenon::conformance
