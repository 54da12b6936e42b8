// When and where the suite runs. Nothing here names the machine or its user.
#pragma once

#include <string>

namespace tenon::conformance {

struct System {
  std::string date;  // in UTC, as ISO 8601 has it
  std::string os;
  std::string kernel;
  std::string processor;

  static System now();
};

}  // namespace tenon::conformance
