#include "runner/system.hpp"

#include <sys/utsname.h>

#include <array>
#include <ctime>
#include <fstream>

#include "tenon/sdk/error.hpp"

namespace tenon::conformance {
namespace {

/// From a file whose lines are like `KEY="value"` or `key : value`.
std::string value_in(const char* path, std::string_view key, const std::string& otherwise) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t first = line.find_first_not_of("\t :=\"'", key.size());
    if (line.starts_with(key) && first != std::string::npos) {
      return line.substr(first, line.find_last_not_of(" \"'") + 1 - first);
    }
  }
  return otherwise;
}

}  // namespace

System System::now() {
  const std::time_t seconds = std::time(nullptr);
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%FT%TZ", std::gmtime(&seconds));
  utsname names{};
  uname(&names);
  return {date.data(), value_in("/etc/os-release", "PRETTY_NAME", names.sysname),
          sdk::text(names.sysname, " ", names.release, " ", names.machine),
          value_in("/proc/cpuinfo", "model name", names.machine)};
}

}  // namespace tenon::conformance
