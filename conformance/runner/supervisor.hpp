// Runs cases in child processes, so that a crash or a hang is a result like any other.
#pragma once

#include "harness/catalog.hpp"

namespace tenon::conformance {

enum class Outcome { Passed, Failed, Unsupported, Crashed, TimedOut };

struct Result {
  Outcome outcome = Outcome::Failed;
  double seconds = 0;
  std::string message;
};

/// What the plugin and its device say of themselves. Empty if the plugin did not open.
struct Identity {
  std::string plugin;
  std::string version;
  std::string abi;
  std::string device;
  std::string driver;
};

struct Results {
  Identity identity;
  std::vector<Result> cases;
};

struct Limits {
  int jobs = 1;
  double seconds_per_case = 120;
};

/// Calls `finished` in this process with each case's number, as its result comes in.
Results supervise(const Target& target, const std::vector<Case>& cases, Limits limits,
                  const std::function<void(size_t, const Result&)>& finished);

}  // namespace tenon::conformance
