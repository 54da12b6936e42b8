// The verdict of a run, as text, JSON and JUnit XML.
#pragma once

#include "runner/supervisor.hpp"
#include "runner/system.hpp"
#include "speed/speed.hpp"

namespace tenon::conformance {

struct Report {
  const Target& target;
  const Catalog& catalog;
  const std::vector<Case>& cases;  // those that ran
  Results results;
  std::string plugin_hash;
  System system = System::now();
  std::optional<Speed> speed{};

  /// A profile is earned if all its cases ran at all their schedules, and passed or were allowed to
  /// decline.
  bool earned(Profile profile) const;
  int count(Outcome outcome) const;
  int faults() const;
  bool certified() const { return earned(Profile::Base) && faults() == 0; }

  std::string summary() const;
  std::string json() const;
  std::string junit() const;
};

/// What went wrong in a case, and the command that repeats it alone.
std::string describe_fault(const Target& target, const Case& each, const Result& result);

}  // namespace tenon::conformance
