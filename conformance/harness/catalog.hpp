// The list of cases.
#pragma once

#include "harness/problem.hpp"
#include "harness/session.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::conformance {

/// `Optional` cases count toward no profile: a plugin may decline them, but not get them wrong.
enum class Profile { Base, Quantized, Fused, Programs, Models, Hybrid, Vision, Large, Optional };
std::string_view name_of(Profile profile);
/// Of those that a plugin can earn.
std::vector<std::string> profile_names();

using Body = std::function<void(const Session&)>;
/// Makes all its choices before it returns, and without a look at the plugin.
using Generator = std::function<Body(const Choices&)>;

struct Case {
  std::string name;
  Profile profile;
  Body body;
  /// It runs with its profile, but to decline it costs the plugin nothing.
  bool may_decline = false;
  Generator generator{};  // of a generated case, whose body calls it
  Choices::Values pinned{};
  /// It is generated again and again, from other seeds, for as long as the target says.
  bool explores = false;
  /// It takes gigabytes, so no other case runs beside it.
  bool alone = profile == Profile::Large;

  /// Those of a generated case in this run.
  Choices choices(const Target& target, uint64_t round = 0) const;
};

class Catalog {
 public:
  void add(Profile profile, std::string name, Body body);
  /// Only in `base` must the plugin accept what is generated.
  void generate(Profile profile, std::string name, Generator generator,
                Choices::Values pinned = {});
  void explore(Profile profile, std::string name, Generator generator);
  /// A case that checks a problem against the reference. If `claimed` holds for the device, then to
  /// decline the problem is a failure.
  void problem(Profile profile, const std::string& name, std::function<void(Problem&)> build,
               std::function<bool(const TenonDeviceInfo&)> claimed = {});

  std::vector<Case> cases;
};

/// "3x5", for a case's name.
std::string name_of(const Shape& shape);

}  // namespace tenon::conformance
