// A request as kernels: their source, and how to launch them. None of this needs a driver.
#pragma once

#include <functional>

#include "tenon/sdk/backend.hpp"
#include "tenon/sdk/forms.hpp"

namespace tenon::cuda {

using namespace sdk;  // NOLINT(google-build-using-namespace): the plugin is written in these terms

/// The instructions that kernels may use.
enum Tier : uint8_t { kTuring = 75, kAmpere = 80, kHopper = 90 };

/// What kernels are made for.
struct Target {
  Tier tier = kTuring;
  int architecture = kTuring;  // that they are compiled for: sm_86 runs kAmpere's
  int multiprocessors = 1;
  int shared_bytes = 0;  // the most that one CTA may have

  /// The least that any device of a tier offers.
  static Target of_tier(Tier tier, int multiprocessors);
  /// The features and limits that programs may use.
  void describe(TenonDeviceInfo& device) const;
};

/// The three parts of a tensor in device memory.
struct Addresses {
  int64_t data = 0;
  int64_t scales = 0;
  int64_t tensor_scale = 0;
};

/// All that is known only at launch.
struct Frame {
  SymbolValues symbols;
  std::span<const Addresses> operands;
  int64_t scratch = 0;
  int64_t persistent = 0;
};

/// An integer that is computed at launch.
using LaunchInteger = std::function<int64_t(const Frame&)>;

/// Rows in device memory, which TMA moves in swizzled boxes that are 128 bytes wide.
struct TensorMap {
  static constexpr size_t kBytes = 128;
  static constexpr size_t kMostAxes = 4;

  struct Axis {
    LaunchInteger size;
    LaunchInteger stride_bytes;  // unused for the first axis, which is dense
    uint32_t box = 1;
  };

  LaunchInteger address;
  int element_bytes = 2;
  std::vector<Axis> axes;
};

/// One kernel. Its only parameter holds the maps, and then 8 bytes for each argument.
struct Dispatch {
  static constexpr size_t kMostParameterBytes = 4096;
  static constexpr int kAnyCarveout = -1;

  std::string name;
  std::string source;
  std::vector<TensorMap> maps;
  std::vector<LaunchInteger> arguments;
  LaunchInteger ctas;  // with none, it is not launched
  int threads = 0;
  int shared_bytes = 0;
  /// The share of a multiprocessor's memory that is not L1 cache. Only kernels that agree on it can
  /// overlap there.
  int carveout_percent = kAnyCarveout;
};

struct Program {
  std::vector<Dispatch> dispatches;
  int64_t scratch_bytes = 0;
  int64_t persistent_bytes = 0;
};

/// The candidates for a request, the best guess first. It declines what it cannot compute.
std::vector<Candidate> candidates_for(const Request& request, const Target& target);
Program program_for(const Request& request, const Target& target, const std::string& candidate,
                    const Schedule& schedule);
/// Of the last kernel that is launched: those before it only prepare operands.
Estimate estimate_of(const Program& program, const Request& request, SymbolValues symbols);

}  // namespace tenon::cuda
