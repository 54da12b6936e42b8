// tenon-conformance: certifies one plugin binary.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>
#include <sstream>
#include <thread>

#include "cases/cases.hpp"
#include "harness/sha256.hpp"
#include "runner/files.hpp"
#include "runner/report.hpp"

namespace tenon::conformance {
namespace {

namespace fs = std::filesystem;

struct Options {
  Target target;
  Limits limits{static_cast<int>(std::clamp(std::thread::hardware_concurrency(), 1U, 16U))};
  std::vector<std::string> profiles;
  std::vector<std::string> settings;
  std::string filter;
  std::string cache;
  std::string json;
  std::string junit;
  bool list = false;
};

void declare(CLI::App& app, Options& options) {
  app.add_option("--plugin", options.target.plugin, "The plugin's shared library")
      ->check(CLI::ExistingFile);
  app.add_option("--device", options.target.device, "Which of the plugin's devices (default 0)");
  app.add_option(
         "--profile", options.profiles,
         "Run these profiles and base, and fail unless each is earned (default: all but large)")
      ->delimiter(',')
      ->check(CLI::IsMember({"base", "quantized", "fused", "programs", "large"}));
  app.add_option("--filter", options.filter,
                 "Run the case of this name, or all whose names hold it");
  app.add_option("--setting", options.settings, "NAME=VALUE, for the plugin")
      ->check([](const std::string& setting) {
        return setting.find('=') == std::string::npos ? "a setting is NAME=VALUE" : "";
      });
  app.add_option("--json", options.json, "Write a JSON report to this file");
  app.add_option("--junit", options.junit, "Write a JUnit XML report to this file");
  app.add_option("--jobs", options.limits.jobs, "Child processes at a time")
      ->check(CLI::Range(1, 1024));
  app.add_option("--timeout", options.limits.seconds_per_case,
                 "Seconds that a case may take (default 120)")
      ->check(CLI::PositiveNumber);
  app.add_option("--cache", options.cache, "Keep compiled kernels in this folder between runs");
  app.add_flag("--default-schedules", options.target.default_schedules,
               "A quick run at default schedules only, which earns nothing");
  app.add_flag("--list", options.list, "List the cases, and run none");
  app.set_version_flag("--version", TENON_VERSION);
}

bool asked_for(const Options& options, Profile profile) {
  return std::ranges::count(options.profiles, name_of(profile)) > 0;
}

std::vector<Case> choose(const Catalog& catalog, const Options& options) {
  const bool exact = std::ranges::count(catalog.cases, options.filter, &Case::name) > 0;
  std::vector<Case> chosen;
  std::ranges::copy_if(catalog.cases, std::back_inserter(chosen), [&](const Case& each) {
    const bool in_profile = options.profiles.empty()
                                ? each.profile != Profile::Large
                                : each.profile == Profile::Base || asked_for(options, each.profile);
    return in_profile && (exact ? each.name == options.filter
                                : each.name.find(options.filter) != std::string::npos);
  });
  return chosen;
}

/// Runs the cases. If the plugin does not even open, only the attempt is reported.
Results run(const Options& options, std::vector<Case>& cases) {
  size_t done = 0;
  const auto show = [&](size_t number, const Result& result) {
    if (isatty(STDERR_FILENO) != 0) {
      std::cerr << "\r\033[K"
                << (++done < cases.size() && !is_fault(result.outcome)
                        ? text(done, " of ", cases.size())
                        : "");
    }
    if (is_fault(result.outcome)) {
      std::cout << describe_fault(options.target, cases[number], result) << std::flush;
    }
  };
  const std::vector<Case> opening{{"contract/table", Profile::Base, [](const Session&) {}}};
  Results probe = supervise(options.target, opening, options.limits, [](size_t, const Result&) {});
  if (probe.cases[0].outcome != Outcome::Passed) {
    cases = opening;
    show(0, probe.cases[0]);
    return probe;
  }
  // Each large case takes up to 8 GiB, so they run alone.
  const auto large = std::ranges::find(cases, Profile::Large, &Case::profile);
  Results results = supervise(options.target, {cases.begin(), large}, options.limits, show);
  const size_t first_large = results.cases.size();
  const Results rest =
      supervise(options.target, {large, cases.end()}, {1, options.limits.seconds_per_case},
                [&](size_t number, const Result& result) { show(first_large + number, result); });
  results.cases.insert(results.cases.end(), rest.cases.begin(), rest.cases.end());
  results.identity = probe.identity;
  return results;
}

int certify(Options& options, const Catalog& catalog, std::vector<Case> cases) {
  Target& target = options.target;
  target.plugin = fs::absolute(target.plugin).lexically_normal();
  for (const std::string& setting : options.settings) {
    const size_t sign = setting.find('=');
    target.settings[setting.substr(0, sign)] = setting.substr(sign + 1);
  }
  require_free_names({options.json, options.junit}, target);
  std::string cache = options.cache.empty()
                          ? (fs::temp_directory_path() / "tenon-conformance-XXXXXX").string()
                          : options.cache;
  if (!options.cache.empty()) {
    fs::create_directories(cache);
  } else if (mkdtemp(cache.data()) == nullptr) {
    throw std::runtime_error(
        text("cannot make the folder ", cache, ": set TMPDIR, or use --cache"));
  }
  target.cache = cache;
  const std::string hash = sha256(
      (std::ostringstream() << std::ifstream(target.plugin, std::ios::binary).rdbuf()).str());
  const Report report{target, catalog, cases, run(options, cases), hash};
  if (options.cache.empty()) {
    fs::remove_all(cache);
  }

  std::cout << report.summary();
  std::cout.flush();
  save({{options.json, report.json()}, {options.junit, report.junit()}});
  if (!options.filter.empty() || target.default_schedules) {
    return report.faults() == 0 ? 0 : 1;
  }
  const bool all_earned = std::ranges::all_of(cases, [&](const Case& each) {
    return !asked_for(options, each.profile) || report.earned(each.profile);
  });
  return report.certified() && all_earned ? 0 : 1;
}

int run_program(int argc, char** argv) {
  CLI::App app("Certifies a Tenon plugin binary.", "tenon-conformance");
  Options options;
  declare(app, options);
  const Catalog catalog = all_cases();
  std::vector<Case> cases;
  try {
    app.parse(argc, argv);
    cases = choose(catalog, options);
    if (options.target.plugin.empty() && !options.list) {
      throw CLI::RequiredError("--plugin");
    }
    if (cases.empty()) {
      throw CLI::ValidationError("--filter", "no case matches " + options.filter + "; see --list");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!options.list) {
    return certify(options, catalog, std::move(cases));
  }
  for (const Case& each : cases) {
    std::cout << name_of(each.profile) << ' ' << each.name << '\n';
  }
  return 0;
}

}  // namespace
}  // namespace tenon::conformance

int main(int argc, char** argv) {
  tenon::conformance::prepare_streams();
  try {
    const int status = tenon::conformance::run_program(argc, argv);
    if (!std::cout.flush()) {
      throw std::runtime_error(
          "cannot write to standard output: it is closed, or its disk is full");
    }
    return status;
  } catch (const std::bad_alloc&) {
    std::cerr << "tenon-conformance: the host is out of memory\n";
    return 1;
  } catch (const std::exception& error) {
    std::cerr << "tenon-conformance: " << error.what() << '\n';
    return 1;
  }
}
