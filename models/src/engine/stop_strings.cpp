#include "engine/stop_strings.hpp"

#include <algorithm>

namespace tenon::models {

std::string StopStrings::push(std::string_view more) {
  if (stopped_) {
    return "";
  }
  held_ += more;
  size_t first = std::string::npos;
  for (const std::string& stop : stops_) {
    first = std::min(first, held_.find(stop));
  }
  if (first != std::string::npos) {
    stopped_ = true;
    return flush().substr(0, first);
  }
  size_t clear = 0;
  const auto may_start_here = [&](const std::string& stop) {
    return stop.starts_with(std::string_view(held_).substr(clear));
  };
  while (clear < held_.size() && std::ranges::none_of(stops_, may_start_here)) {
    ++clear;
  }
  return std::exchange(held_, held_.substr(clear)).substr(0, clear);
}

}  // namespace tenon::models
