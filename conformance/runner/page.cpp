#include "runner/page.hpp"

#include <fstream>
#include <map>

#include "runner/html.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::conformance {
namespace {

/// Every page starts so, which is how an earlier one is known.
constexpr std::string_view kPageStart = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="tenon-conformance">
)";

constexpr std::string_view kPageHead =
    R"(<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)";

constexpr std::string_view kPageStyle =
#include "page.css.inc"
    ;

std::string counted(size_t count, std::string_view noun) {
  return sdk::text(count, " ", noun, count == 1 ? "" : "s");
}

std::vector<Json> faulty_cases(const Json& report) {
  std::vector<Json> cases;
  for (const Json& each : report.at("cases")) {
    if (each.at("outcome") != "passed" && each.at("outcome") != "unsupported") {
      cases.push_back(each);
    }
  }
  return cases;
}

std::string reason_for_verdict(const Json& report) {
  const std::string passed = counted(report.at("counts").at("passed"), "case");
  if (report.at("certified")) {
    std::string profiles;
    for (const Json& each : report.at("profiles")) {
      profiles += (profiles.empty() ? "" : ", ") + each.get<std::string>();
    }
    return sdk::text("Profiles earned: ", profiles, ". ", passed, " passed, and none failed.");
  }
  if (word(report, "plugin").empty()) {
    return "The plugin did not open its device, so nothing else was tried.";
  }
  if (const size_t faults = faulty_cases(report).size(); faults > 0) {
    return sdk::text(counted(faults, "case"), " failed, crashed or timed out. ", passed,
                     " passed.");
  }
  if (report.at("profile_results").at("base").contains("first_unsupported")) {
    return "No case failed, but the plugin declines some that every plugin must accept.";
  }
  return sdk::text("Only a part of the suite ran, which earns nothing. ", passed,
                   " passed, and none failed.");
}

Html subject_of(const Json& report) {
  if (word(report, "plugin").empty()) {
    return std::filesystem::path(word(report, "plugin_path")).filename().string();
  }
  Html subject = tag("bdi", word(report, "plugin"), " ", word(report, "plugin_version"));
  subject += " on ";
  return subject += tag("bdi", word(report, "device"));
}

Html verdict_header(const Json& report) {
  const bool certified = report.at("certified");
  const std::string driver = word(report, "driver");
  Html verdict = tag("strong", certified ? "Certified" : "Not certified");
  if (certified && report.at("sizes") == "fixed") {
    verdict = tag("strong", "Certified for fixed sizes");
  }
  return tag(
      "header",
      tag("p class=kicker", "Tenon conformance report · ", word(report, "date").substr(0, 10)),
      tag("h1", subject_of(report)),
      tag("p class=kicker", tag("bdi", driver), driver.empty() ? "" : " · ", word(report, "os")),
      tag(certified ? "p class='verdict good'" : "p class='verdict bad'", verdict, " ",
          reason_for_verdict(report)));
}

std::string sizes_sentence(const std::string& sizes) {
  if (sizes == "fixed") {
    return "Fixed sizes only. The plugin declines sizes that change between launches, and was "
           "tested with a kernel for each size.";
  }
  return sizes.empty() ? "" : "Any sizes. The plugin does not need them to be fixed beforehand.";
}

Html facts_section(const Json& report) {
  Html list;
  const auto add = [&](const char* name, const Html& value) {
    list += tag("dt", name);
    list += tag("dd", value.markup().empty() ? "unknown" : value);
  };
  Html settings;
  for (const auto& setting : report.at("settings").items()) {
    settings += tag("div", tag("code", setting.key(), "=", setting.value().get<std::string>()));
  }
  const std::string name = word(report, "plugin");
  const std::string date = word(report, "date");
  add("Plugin", name.empty() ? "" : name + " " + word(report, "plugin_version"));
  add("File", std::filesystem::path(word(report, "plugin_path")).filename().string());
  add("SHA-256", tag("code", word(report, "plugin_sha256")));
  add("ABI", word(report, "abi"));
  add("Sizes", sizes_sentence(word(report, "sizes")));
  add("Device", word(report, "device"));
  add("Driver", word(report, "driver"));
  add("Settings", settings.markup().empty() ? "none" : settings);
  add("System", word(report, "os"));
  add("Kernel", word(report, "kernel"));
  add("Processor", word(report, "processor"));
  add("Date", date.substr(0, 10) + " " + date.substr(11, 5) + " UTC");
  add("Suite", "tenon-conformance " + word(report, "suite_version"));
  add("Seed", word(report, "seed"));
  return tag("section", tag("h2", "What was tested"), tag("dl", list));
}

const char* scope_of(const std::string& profile) {
  static const std::map<std::string, const char*> scopes{
      {"base", "The contract, and the five ops from which any model is built"},
      {"quantized", "16-bit, 8-bit and quantized operands"},
      {"fused", "Norms, softmax, RoPE, attention and fused forms"},
      {"programs", "Whole kernels in Tenon's IR"},
      {"models", "Small decoders and an encoder, from end to end"},
      {"hybrid", "Experts, recurrences, and attention with sinks or a soft cap"},
      {"large", "Tensors past 2³¹ elements, on request"},
      {"optional", "Extensions and features that a plugin may decline"}};
  return scopes.contains(profile) ? scopes.at(profile) : "";
}

Html profile_row(const std::string& name, const Json& counts) {
  const bool failed = counts.at("faults") > 0;
  Html state = tag("span class=quiet", counts.at("ran") == 0 ? "not run" : "not earned");
  if (counts.at("earned")) {
    state = tag("b class=good", "✓ earned");
  } else if (failed) {
    state = tag("b class=bad", "✗ failed");
  } else if (name == "optional" && counts.at("ran") > 0) {
    state = tag("span class=quiet", "no failure");
  }
  Html about = tag("small", scope_of(name));
  if (counts.contains("first_unsupported")) {
    const Json& first = counts.at("first_unsupported");
    about += tag("small", "First declined: ", tag("code", word(first, "name")), " (",
                 word(first, "message"), ")");
  }
  Html cells = tag("th scope=row", name, about);
  cells += tag("td class=state", state);
  for (const char* column : {"passed", "unsupported", "faults", "cases"}) {
    const bool is_known = counts.at("ran") > 0 || column == std::string_view("cases");
    cells += tag("td class=number", is_known ? word(counts, column) : "–");
  }
  return tag("tr", cells);
}

Html profiles_section(const Json& report) {
  Html head = tag("th", "Profile");
  head += tag("th", "Result");
  for (const char* column : {"Passed", "Declined", "Failed", "Cases"}) {
    head += tag("th class=number", column);
  }
  Html rows;
  for (const auto& profile : report.at("profile_results").items()) {
    rows += profile_row(profile.key(), profile.value());
  }
  return tag("section", tag("h2", "Profiles"),
             tag("div class=wide", tag("table", tag("thead", tag("tr", head)), tag("tbody", rows))),
             tag("p class=note",
                 "A plugin is certified if it earns base and fails no case. To earn a profile it "
                 "must pass all of its cases, apart from those that the suite lets it decline. "
                 "Results are checked against a float64 reference."));
}

Html failure_entry(const Json& each) {
  const std::string outcome = word(each, "outcome");
  return tag("article",
             tag("h3", tag("span class=bad", outcome == "timed_out" ? "timed out" : outcome), " ",
                 tag("code", word(each, "name"))),
             tag("pre", word(each, "message")), tag("small", "To repeat it:"),
             tag("pre class=command", word(each, "repeat")));
}

Html failures_section(const Json& report) {
  constexpr size_t kMostOpen = 5;
  const std::vector<Json> cases = faulty_cases(report);
  if (cases.empty()) {
    return {};
  }
  Html first;
  Html rest;
  for (size_t i = 0; i < cases.size(); ++i) {
    (i < kMostOpen ? first : rest) += failure_entry(cases[i]);
  }
  if (cases.size() > kMostOpen) {
    first +=
        tag("details", tag("summary", counted(cases.size() - kMostOpen, "more failure")), rest);
  }
  return tag("section", tag("h2", "Failures"), first);
}

}  // namespace

std::string page_of(const std::string& json) {
  const Json report = Json::parse(json);
  const std::string name = word(report, "plugin");
  const Html title = tag("title", name.empty() ? "" : name + " on " + word(report, "device") + ": ",
                         "Tenon conformance report");
  const Html body = tag("main", verdict_header(report), profiles_section(report),
                        failures_section(report), speed_section(report), facts_section(report));
  return sdk::text(kPageStart, kPageHead, title.markup(), "\n<style>\n", kPageStyle, "</style>\n",
                   body.markup(), "\n</html>\n");
}

bool is_a_page(const std::filesystem::path& path) {
  std::string start(kPageStart.size(), '\0');
  return std::filesystem::is_regular_file(path) &&
         std::ifstream(path).read(start.data(), std::ssize(start)) && start == kPageStart;
}

}  // namespace tenon::conformance
