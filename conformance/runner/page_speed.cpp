// The page's part on speed: each kernel's share of the roofline, and where that comes from.
#include <cmath>
#include <iomanip>
#include <map>
#include <sstream>

#include "runner/html.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::conformance {
namespace {

/// Three significant digits, or more for a whole number.
std::string figure(double value) {
  const int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : value >= 0.9995 ? 2 : 3;
  return (std::ostringstream() << std::fixed << std::setprecision(decimals) << value).str();
}

std::string rate_text(const std::string& roof, double rate) {
  if (roof == "bandwidth") {
    return figure(rate / 1e9) + " GB/s";
  }
  return rate >= 1e12 ? figure(rate / 1e12) + " TFLOP/s" : figure(rate / 1e9) + " GFLOP/s";
}

std::string percent_text(double share) {
  const int decimals = share >= 0.0995 ? 0 : 1;
  return share < 0.001 ? "under 0.1%"
                       : (std::ostringstream()
                          << std::fixed << std::setprecision(decimals) << 100 * share << '%')
                             .str();
}

const char* title_of(const std::string& name) {
  static const std::map<std::string, const char*> titles{{"copy", "Copy"},
                                                         {"add", "Add"},
                                                         {"sum", "Sum of rows"},
                                                         {"rms_norm", "RMS norm"},
                                                         {"attention", "Attention, decoding"},
                                                         {"matmul_q4_0", "Matmul, one row by q4_0"},
                                                         {"matmul_f32", "Matmul, f32"},
                                                         {"matmul_f16", "Matmul, f16"},
                                                         {"bandwidth", "Bandwidth"},
                                                         {"f32", "f32 arithmetic"},
                                                         {"f16", "f16 arithmetic"}};
  return titles.at(name);
}

Html share_cells(const Json& kernel, const Json& roof) {
  const std::string of = "of " + rate_text(word(kernel, "roof"), roof.at("rate"));
  if (kernel.at("share").is_null()) {
    return tag("td class=quiet colspan=2", "no share: it is the best known for this device");
  }
  const double share = kernel.at("share");
  const std::string bar = sdk::text("span style='width:", figure(100 * std::min(share, 1.0)), "%'");
  Html cells = tag("td class=meter", tag("div class=bar aria-hidden=true", tag(bar)));
  return cells += tag("td class=number",
                      tag("b", roof.at("source") == "kernel" ? "≤ " : "", percent_text(share)),
                      tag("small", of));
}

Html kernel_row(const Json& kernel, const Json& roofs) {
  const Html title = title_of(word(kernel, "name"));
  if (kernel.at("outcome") == "unsupported") {
    return tag("tr", tag("th scope=row", title),
               tag("td class=quiet colspan=3", "The plugin declines it"));
  }
  if (kernel.at("outcome") != "passed") {
    return tag("tr", tag("th scope=row", title),
               tag("td colspan=3", tag("b class=bad", "✗ not timed"),
                   tag("small", word(kernel, "message"))));
  }
  const std::string roof = word(kernel, "roof");
  const double milliseconds = 1e3 * kernel.at("seconds").get<double>();
  return tag("tr", tag("th scope=row", title, tag("small", word(kernel, "inputs"))),
             tag("td class=number", rate_text(roof, kernel.at("rate")),
                 tag("small", figure(milliseconds), " ms")),
             share_cells(kernel, roofs.at(roof)));
}

Html source_sentence(const std::string& name, const Json& roof) {
  const Html option = tag("code class=option", "--peak-" + name);
  if (roof.at("source") == "stated") {
    return tag("span", "Stated with ", option, " by whoever ran the suite, which cannot check it.");
  }
  if (roof.at("source") == "kernel") {
    return tag("span", "The best that this plugin reached, in “", title_of(word(roof, "kernel")),
               "”. The device may be able to do more: ", option, " states its real peak.");
  }
  if (name == "bandwidth") {
    return "Measured without the plugin: the best of writing, reading and copying memory on all "
           "of the processor's threads.";
  }
  return name == "f32" ? "Measured without the plugin: multiply-adds in vector registers on all of "
                         "the processor's threads. Matrix units are not counted."
                       : "As measured for f32, since most processors widen f16 to multiply it.";
}

Html roofs_list(const Json& speed) {
  Html list;
  for (const auto& each : speed.at("roofline").items()) {
    const Json& roof = each.value();
    Html about = tag("b", rate_text(each.key(), roof.at("rate")), ". ");
    about += source_sentence(each.key(), roof);
    if (std::ranges::any_of(speed.at("kernels"), [&](const Json& kernel) {
          return kernel.at("roof") == each.key() && kernel.value("share", Json()) > 1;
        })) {
      about += tag("b class=bad", " A kernel was faster than this, so it is no true peak.");
    }
    list += tag("dt", title_of(each.key()));
    list += tag("dd", about);
  }
  return list;
}

}  // namespace

Html speed_section(const Json& report) {
  if (!report.contains("speed")) {
    return tag("section", tag("h2", "Speed"), tag("p class=note", "Not measured in this run."));
  }
  const Json& speed = report.at("speed");
  Html rows;
  for (const Json& kernel : speed.at("kernels")) {
    rows += kernel_row(kernel, speed.at("roofline"));
  }
  const Html head = tag("tr", tag("th", "Kernel"), tag("th class=number", "Speed"),
                        tag("th colspan=2 class=meter", "Share of the roofline"));
  const Html method =
      tag("p class=note", "Each is the median of five samples, timed by ",
          speed.at("clock") == "device" ? "the device's timestamps" : "the host's clock",
          " on random data, and then checked against the reference. Kernels are the plugin's first "
          "choice, untuned. A slow one gets smaller inputs. Speed has no part in certification.");
  const Html roofline =
      tag("div class=together", tag("h3", "Where the roofline comes from"),
          tag("p class=note",
              "The f32 and f16 matmuls are limited by arithmetic. The others are limited by "
              "memory, and count each byte of their inputs and results once."),
          tag("dl", roofs_list(speed)));
  return tag("section", tag("h2", "Speed"),
             tag("div class=wide", tag("table", tag("thead", head), tag("tbody", rows))), method,
             speed.at("roofline").empty() ? Html() : roofline);
}

}  // namespace tenon::conformance
