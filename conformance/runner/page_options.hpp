// The options that say where the page goes, and what it says of speed.
#pragma once

#include <CLI/CLI.hpp>

#include "speed/speed.hpp"

namespace tenon::conformance {

struct PageOptions {
  std::string html;
  int speed = 0;  // above 0 for --speed, and below for --no-speed
  Rates peaks{};

  void declare(CLI::App& app);
  bool wants_speed(bool by_default) const { return speed == 0 ? by_default : speed > 0; }
  /// What --html names, or else the JSON report's name with .html. It is empty if the JSON goes to
  /// no file, and also, with a warning, if a page there would replace anything but an earlier one.
  std::string place(const std::string& json, const std::string& junit, const Target& target) const;
};

}  // namespace tenon::conformance
