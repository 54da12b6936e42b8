#include "runner/report.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace tenon::conformance {
namespace {

using sdk::text;
using Json = nlohmann::ordered_json;

constexpr std::array kProfiles{Profile::Base,     Profile::Quantized, Profile::Fused,
                               Profile::Programs, Profile::Models,    Profile::Hybrid,
                               Profile::Vision,   Profile::Large};
constexpr std::array kOutcomes{Outcome::Passed, Outcome::Failed, Outcome::Unsupported,
                               Outcome::Crashed, Outcome::TimedOut};

std::string word_for(Outcome outcome) {
  constexpr std::array kNames{"passed", "failed", "unsupported", "crashed", "timed_out"};
  return kNames[static_cast<size_t>(outcome)];
}

std::string shell_word(std::string_view word) {
  std::string safe = "'";
  for (const char each : word) {
    safe += each == '\'' ? "'\\''" : std::string(1, each);
  }
  return safe + "'";
}

std::string repeat_command(const Target& target, const Case& each, const Result& result) {
  std::string command = text("tenon-conformance --plugin ", shell_word(target.plugin));
  command += target.device != 0 ? text(" --device ", target.device) : "";
  for (const auto& [name, value] : target.settings) {
    command += text(" --setting ", shell_word(text(name, "=", value)));
  }
  command +=
      text(each.profile == Profile::Large ? " --profile large" : "", " --filter ", each.name);
  if (result.choices) {
    return text(command, " --choices ", shell_word(*result.choices));
  }
  return target.seed == 0 ? command : text(command, " --seed ", target.seed);
}

/// A plugin's text may be any bytes, and XML takes only some.
std::string xml(std::string_view raw) {
  std::string safe;
  for (const char each : raw) {
    if (each == '\n' || each == '<' || each == '>' || each == '&' || each == '"') {
      safe += text("&#", int{each}, ";");
    } else {
      safe += each >= ' ' && each <= '~' ? each : '?';
    }
  }
  return safe;
}

std::vector<std::pair<std::string, std::string>> facts(const Report& report) {
  const Identity& identity = report.results.identity;
  return {{"suite_version", TENON_VERSION},
          {"date", report.system.date},
          {"os", report.system.os},
          {"kernel", report.system.kernel},
          {"processor", report.system.processor},
          {"plugin", identity.plugin},
          {"plugin_version", identity.version},
          {"plugin_path", report.target.plugin},
          {"plugin_sha256", report.plugin_hash},
          {"abi", identity.abi},
          {"device", identity.device},
          {"driver", identity.driver},
          {"sizes", identity.sizes},
          {"seed", text(report.target.seed)}};
}

std::vector<size_t> cases_in(const Report& report, Profile profile, Outcome outcome,
                             bool may_decline) {
  std::vector<size_t> numbers;
  for (size_t i = 0; i < report.cases.size(); ++i) {
    const Case& each = report.cases[i];
    if (each.profile == profile && report.results.cases[i].outcome == outcome &&
        each.may_decline == may_decline) {
      numbers.push_back(i);
    }
  }
  return numbers;
}

size_t passed_in(const Report& report, Profile profile) {
  return cases_in(report, profile, Outcome::Passed, false).size() +
         cases_in(report, profile, Outcome::Passed, true).size();
}

size_t excused_in(const Report& report, Profile profile) {
  return cases_in(report, profile, Outcome::Unsupported, true).size();
}

Json profile_json(const Report& report, Profile profile) {
  const auto declined = cases_in(report, profile, Outcome::Unsupported, false);
  const size_t ran = std::ranges::count(report.cases, profile, &Case::profile);
  const size_t passed = passed_in(report, profile);
  const size_t unsupported = declined.size() + excused_in(report, profile);
  const bool earnable = profile != Profile::Optional;
  Json counts{{"earned", earnable && report.earned(profile)},
              {"cases", std::ranges::count(report.catalog.cases, profile, &Case::profile)},
              {"ran", ran},
              {"passed", passed},
              {"unsupported", unsupported},
              {"faults", ran - passed - unsupported}};
  if (earnable && !declined.empty()) {
    counts["first_unsupported"] = {{"name", report.cases[declined[0]].name},
                                   {"message", report.results.cases[declined[0]].message}};
  }
  return counts;
}

constexpr std::array kRoofNames{"bandwidth", "f32", "f16"};

/// "f32 1x4096, q4_0 64x4096"
std::string inputs_of(const KernelSpeed& each) {
  const sdk::Request request = each.kernel->problem({each.size, false}).request;
  std::string list;
  for (const int32_t input : request.nodes[0].inputs) {
    const sdk::Value& value = request.values[input];
    list += text(list.empty() ? "" : ", ",
                 value.scheme ? value.scheme->name() : std::string(sdk::type_name(value.type)), " ",
                 name_of(value.shape));
  }
  return list;
}

Json kernel_json(const Speed& speed, const KernelSpeed& each) {
  Json entry{{"name", each.kernel->name},
             {"roof", kRoofNames[static_cast<size_t>(each.kernel->resource)]},
             {"outcome", word_for(each.result.outcome)}};
  if (each.result.outcome != Outcome::Passed) {
    entry["message"] = each.result.message;
    return entry;
  }
  const std::optional<double> share = speed.share(each);
  entry["inputs"] = inputs_of(each);
  entry["seconds"] = each.seconds;
  entry["rate"] = each.rate();
  entry["share"] = share ? Json(*share) : Json();
  return entry;
}

Json speed_json(const Speed& speed) {
  constexpr std::array kSources{"", "stated", "processor", "kernel"};
  const bool by_timestamps = std::ranges::any_of(speed.kernels, &KernelSpeed::by_timestamps);
  Json whole{{"clock", by_timestamps ? "device" : "host"}, {"roofline", Json::object()}};
  for (size_t i = 0; i < speed.roofs.size(); ++i) {
    const Roof& roof = speed.roofs[i];
    if (roof.source != Roof::Source::None) {
      whole["roofline"][kRoofNames[i]] = {{"rate", roof.rate},
                                          {"source", kSources[static_cast<size_t>(roof.source)]}};
    }
    if (roof.source == Roof::Source::Kernel) {
      whole["roofline"][kRoofNames[i]]["kernel"] = roof.kernel;
    }
  }
  for (const KernelSpeed& each : speed.kernels) {
    whole["kernels"].push_back(kernel_json(speed, each));
  }
  return whole;
}

}  // namespace

std::string describe_fault(const Target& target, const Case& each, const Result& result) {
  std::string lines = text(word_for(result.outcome), ": ", each.name, "\n    ");
  for (const char letter : result.message) {
    lines += letter == '\n' ? "\n    " : std::string(1, letter);
  }
  return text(lines, result.message.ends_with('\n') ? "" : "\n    ",
              "repeat: ", repeat_command(target, each, result), "\n");
}

bool Report::earned(Profile profile) const {
  const size_t all = std::ranges::count(catalog.cases, profile, &Case::profile);
  return all > 0 && passed_in(*this, profile) + excused_in(*this, profile) == all &&
         !target.default_schedules;
}

int Report::count(Outcome outcome) const {
  return static_cast<int>(std::ranges::count(results.cases, outcome, &Result::outcome));
}

int Report::faults() const {
  return static_cast<int>(std::ranges::count_if(results.cases, is_fault, &Result::outcome));
}

std::string Report::summary() const {
  std::string lines;
  for (const auto& [name, value] : facts(*this)) {
    lines += text(name, std::string(16 - name.size(), ' '), value, "\n");
  }
  for (const Profile profile : kProfiles) {
    const std::string_view name = name_of(profile);
    if (std::ranges::count(cases, profile, &Case::profile) == 0) {
      continue;
    }
    lines += text(name, std::string(16 - name.size(), ' '),
                  earned(profile) ? "earned" : "not earned", ": ", passed_in(*this, profile),
                  " of ", std::ranges::count(catalog.cases, profile, &Case::profile), " passed");
    if (const size_t excused = excused_in(*this, profile); excused > 0) {
      lines += text(", and ", excused, " that may be declined were");
    }
    if (const auto declined = cases_in(*this, profile, Outcome::Unsupported, false);
        !declined.empty()) {
      lines += text("; the first unsupported is ", cases[declined[0]].name, " (",
                    results.cases[declined[0]].message, ")");
    }
    lines += "\n";
  }
  for (const Outcome outcome : kOutcomes) {
    lines += text(outcome == Outcome::Passed ? "" : ", ", count(outcome), " ", word_for(outcome));
  }
  return text(lines, "\n", certified() ? "certified" : "not certified", "\n");
}

std::string Report::json() const {
  Json whole{{"certified", certified()}, {"profiles", Json::array()}};
  for (const Profile profile : kProfiles) {
    if (earned(profile)) {
      whole["profiles"].push_back(std::string(name_of(profile)));
    }
  }
  for (const Outcome outcome : kOutcomes) {
    whole["counts"][word_for(outcome)] = count(outcome);
  }
  for (const auto& [name, value] : facts(*this)) {
    whole[name] = value;
  }
  whole["settings"] = target.settings;
  for (const Profile profile : kProfiles) {
    whole["profile_results"][std::string(name_of(profile))] = profile_json(*this, profile);
  }
  whole["profile_results"]["optional"] = profile_json(*this, Profile::Optional);
  if (speed) {
    whole["speed"] = speed_json(*speed);
  }
  for (size_t i = 0; i < cases.size(); ++i) {
    const Result& result = results.cases[i];
    Json entry{{"name", cases[i].name},
               {"profile", std::string(name_of(cases[i].profile))},
               {"outcome", word_for(result.outcome)},
               {"seconds", result.seconds}};
    if (cases[i].explores) {
      entry["rounds"] = result.round + 1;
    }
    if (result.outcome != Outcome::Passed) {
      entry["message"] = result.message;
      entry["repeat"] = repeat_command(target, cases[i], result);
    }
    whole["cases"].push_back(std::move(entry));
  }
  return whole.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string Report::junit() const {
  std::string lines = text(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"tenon-conformance\" tests=\"",
      cases.size(), "\" failures=\"", count(Outcome::Failed), "\" errors=\"",
      faults() - count(Outcome::Failed), "\" skipped=\"", count(Outcome::Unsupported),
      "\">\n  <properties>\n");
  for (const auto& [name, value] : facts(*this)) {
    lines += text("    <property name=\"", name, "\" value=\"", xml(value), "\"/>\n");
  }
  lines += "  </properties>\n";
  for (size_t i = 0; i < cases.size(); ++i) {
    const Result& result = results.cases[i];
    lines += text("  <testcase classname=\"", name_of(cases[i].profile), "\" name=\"",
                  cases[i].name, "\" time=\"", result.seconds, "\">");
    if (result.outcome == Outcome::Unsupported) {
      lines += text("<skipped message=\"", xml(result.message), "\"/>");
    } else if (is_fault(result.outcome)) {
      lines += text(result.outcome == Outcome::Failed ? "<failure" : "<error", " message=\"",
                    xml(describe_fault(target, cases[i], result)), "\"/>");
    }
    lines += "</testcase>\n";
  }
  return lines + "</testsuite>\n";
}

}  // namespace tenon::conformance
