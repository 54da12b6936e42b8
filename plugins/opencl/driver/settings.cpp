#include "driver/settings.hpp"

#include <algorithm>

namespace tenon::opencl {
namespace {

std::set<std::string> names_in(const sdk::Host& host, const char* setting,
                               std::initializer_list<std::string_view> known) {
  std::string choices;
  for (const std::string_view name : known) {
    choices += sdk::text(choices.empty() ? "" : ", ", name);
  }
  const std::string list = host.word_setting(setting).value_or("");
  std::set<std::string> names;
  for (size_t start = list.find_first_not_of(", "); start != std::string::npos;) {
    const size_t end = list.find_first_of(", ", start);
    const std::string name = list.substr(start, end - start);
    sdk::require(std::ranges::count(known, name) > 0, "the OpenCL setting ", setting, " names ",
                 name, ", and takes ", choices);
    names.insert(name);
    start = list.find_first_not_of(", ", end);
  }
  return names;
}

std::optional<int64_t> power_of_two(const sdk::Host& host, const char* setting, int64_t least,
                                    int64_t most) {
  const std::optional<int64_t> value = host.integer_setting(setting);
  sdk::require(
      !value ||
          (*value >= least && *value <= most && std::has_single_bit(static_cast<uint64_t>(*value))),
      "the OpenCL setting ", setting, " must be a power of two from ", least, " to ", most);
  return value;
}

}  // namespace

Settings::Settings(const sdk::Host& host)
    : disabled(names_in(host, "disable",
                        {"planes", "dot", "matrices", "ptx", "half", "exact_division",
                         "device_memory_scope", "command_buffers", "packing"})),
      emulated(names_in(host, "emulate", {"dot", "matrices"})),
      plane_width(power_of_two(host, "plane_width", 2, 128)),
      max_allocation(host.integer_setting("max_allocation").value_or(INT64_MAX)),
      max_cube_size(power_of_two(host, "max_cube_size", 32, 1024).value_or(1024)) {
  sdk::require(max_allocation > 0, "the OpenCL setting max_allocation must be a number of bytes");
}

}  // namespace tenon::opencl
