#include "runner/page_options.hpp"

#include <cmath>
#include <iostream>

#include "runner/files.hpp"
#include "runner/page.hpp"

namespace tenon::conformance {

void PageOptions::declare(CLI::App& app) {
  app.add_option("--html", html, "Write a page to publish to this file (default: beside --json)");
  app.add_flag("--speed,!--no-speed", speed,
               "Time the standard kernels (default: when a whole run writes a page)");
  const auto add_peak = [&](const std::string& name, Resource resource, double unit,
                            const std::string& about) {
    const auto keep = [=, this](double figure) {
      if (!(figure >= 1e-6 && figure <= 1e6)) {
        throw CLI::ValidationError(name, "it takes " + about + ", from 0.000001 to a million");
      }
      peaks[static_cast<size_t>(resource)] = figure * unit;
    };
    app.add_option_function<double>(name, keep, "From the device's data sheet: " + about);
  };
  add_peak("--peak-bandwidth", Resource::Memory, 1e9, "memory's bandwidth in GB/s");
  add_peak("--peak-f32", Resource::F32, 1e12, "f32 arithmetic in TFLOP/s");
  add_peak("--peak-f16", Resource::F16, 1e12, "dense f16 matrix arithmetic in TFLOP/s");
}

std::string PageOptions::place(const std::string& json, const std::string& junit,
                               const Target& target) const {
  if (!html.empty() || json.empty() || is_stream(json)) {
    return html;
  }
  const std::string page = std::filesystem::path(json).replace_extension(".html").string();
  try {
    require_free_names({json, junit, page}, target);
    if (std::filesystem::exists(std::filesystem::symlink_status(page)) && !is_a_page(page)) {
      throw std::runtime_error(page + " is not an earlier page, and stays as it is");
    }
  } catch (const std::runtime_error& obstacle) {
    std::cerr << "tenon-conformance: no page is written: " << obstacle.what()
              << ". --html names a place for it\n";
    return "";
  }
  return page;
}

}  // namespace tenon::conformance
