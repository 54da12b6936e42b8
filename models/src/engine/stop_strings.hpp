// Cuts a streamed text at the first of some strings.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace tenon::models {

class StopStrings {
 public:
  /// None is empty.
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  /// The text that can no longer be the start of a stop string. After a stop there is none.
  std::string push(std::string_view more);
  /// What was held back.
  std::string flush() { return std::exchange(held_, ""); }
  bool stopped() const { return stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace tenon::models
