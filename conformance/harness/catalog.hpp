// The list of cases.
#pragma once

#include "harness/problem.hpp"
#include "harness/session.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::conformance {

/// `Optional` cases count toward no profile: a plugin may decline them, but not get them wrong.
enum class Profile { Base, Quantized, Fused, Programs, Large, Optional };
std::string_view name_of(Profile profile);

struct Case {
  std::string name;
  Profile profile;
  std::function<void(const Session&)> body;
};

class Catalog {
 public:
  void add(Profile profile, std::string name, std::function<void(const Session&)> body);
  /// A case that checks a problem against the reference. If `claimed` holds for the device, then to
  /// decline the problem is a failure.
  void problem(Profile profile, std::string name, std::function<void(Problem&)> build,
               std::function<bool(const TenonDeviceInfo&)> claimed = {});

  std::vector<Case> cases;
};

/// "3x5", for a case's name.
std::string name_of(const Shape& shape);

}  // namespace tenon::conformance
