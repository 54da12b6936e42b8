// Runs cases in child processes, so that a crash or a hang is a result like any other.
#pragma once

#include "harness/catalog.hpp"

namespace tenon::conformance {

enum class Outcome { Passed, Failed, Unsupported, Crashed, TimedOut, Skipped };

struct Result {
  Outcome outcome = Outcome::Failed;
  double seconds = 0;
  std::string message;
  uint64_t round = 0;  // the last, of a case that explores
  /// Of a generated case that was shrunk: the choices that give this result.
  std::optional<std::string> choices{};
};

inline bool is_fault(Outcome outcome) {
  return outcome == Outcome::Failed || outcome == Outcome::Crashed || outcome == Outcome::TimedOut;
}

/// What the plugin and its device say of themselves. Empty if the plugin did not open.
struct Identity {
  std::string plugin;
  std::string version;
  std::string abi;
  std::string device;
  std::string driver;
  std::string sizes;  // "any" or "fixed"
};

struct Results {
  Identity identity;
  std::vector<Result> cases;
};

struct Limits {
  int jobs = 1;
  double seconds_per_case = 120;
  bool stops_at_a_fault = false;  // the cases that have not started then are `Skipped`
};

/// Calls `finished` in this process with each case's number, as its result comes in.
Results supervise(const Target& target, const std::vector<Case>& cases, Limits limits,
                  const std::function<void(size_t, const Result&)>& finished);

}  // namespace tenon::conformance
