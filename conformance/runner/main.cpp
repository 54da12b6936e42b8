// tenon-conformance: certifies one plugin binary.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>
#include <set>
#include <sstream>
#include <thread>

#include "cases/cases.hpp"
#include "harness/sha256.hpp"
#include "runner/files.hpp"
#include "runner/page.hpp"
#include "runner/page_options.hpp"
#include "runner/report.hpp"
#include "runner/shrink.hpp"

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
  PageOptions page;
  double shrink_seconds = 10;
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
      ->check(CLI::IsMember(profile_names()));
  app.add_option("--filter", options.filter,
                 "Run the case of this name, or all whose names hold it");
  app.add_option("--seed", options.target.seed, "Generate other cases and other data (default 0)");
  app.add_option_function<std::string>(
         "--choices",
         [&](const std::string& list) { options.target.choices = parse_choices(list); },
         "NAME=NUMBER,...: what a generated case chooses, as a failure's command has it")
      ->needs("--filter");
  app.add_option("--explore", options.target.explore_seconds,
                 "Seconds for each of the cases that go on to further seeds (default 0.75)")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--shrink", options.shrink_seconds,
                 "Seconds to spend on making each of the first failures simpler (default 10)")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--setting", options.settings, "NAME=VALUE, for the plugin")
      ->check([](const std::string& setting) {
        return setting.find('=') == std::string::npos ? "a setting is NAME=VALUE" : "";
      });
  app.add_option("--json", options.json, "Write a JSON report to this file");
  app.add_option("--junit", options.junit, "Write a JUnit XML report to this file");
  options.page.declare(app);
  app.add_option("--jobs", options.limits.jobs, "Child processes at a time")
      ->check(CLI::Range(1, 1024));
  app.add_option("--timeout", options.limits.seconds_per_case,
                 "Seconds that a case may take (default 120)")
      ->check(CLI::PositiveNumber);
  app.add_option("--cache", options.cache, "Keep compiled kernels in this folder between runs");
  app.add_flag("--default-schedules", options.target.default_schedules,
               "A quick run at default schedules only, which earns nothing");
  app.add_flag("--fail-fast", options.limits.stops_at_a_fault,
               "Run the cases in a mixed order, and stop at the first that fails");
  app.add_flag("--list", options.list, "List the cases, and run none");
  app.set_version_flag("--version", TENON_VERSION);
}

bool asked_for(const Options& options, Profile profile) {
  return std::ranges::count(options.profiles, name_of(profile)) > 0;
}

/// "random/matmul" for "random/matmul/3".
std::string family_of(const Case& each) {
  return each.name.substr(0, each.name.find('/', each.name.find('/') + 1));
}

/// Takes a case of each family in turn, so that a fault of any kind shows early.
void mix(std::vector<Case>& cases) {
  std::ranges::shuffle(cases, Random(cases.size()));
  std::map<std::string, int> taken;
  std::map<std::string, int> turns;
  for (const Case& each : cases) {
    turns[each.name] = taken[family_of(each)]++;
  }
  std::ranges::stable_sort(cases, {}, [&](const Case& each) { return turns.at(each.name); });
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
  if (options.limits.stops_at_a_fault) {
    mix(chosen);
  }
  return chosen;
}

/// One fault often fails many cases, so only the first of each family is shrunk, and few in all.
void show_generated_faults(const Options& options, const std::vector<Case>& cases,
                           Results& results) {
  constexpr size_t kMostShrunk = 4;
  std::set<std::string> families;
  for (size_t i = 0; i < cases.size(); ++i) {
    Result& result = results.cases[i];
    if (!is_fault(result.outcome) || !cases[i].generator) {
      continue;
    }
    if (options.target.choices) {
      result.choices = to_string(*options.target.choices);
    } else if (options.shrink_seconds > 0 && result.outcome != Outcome::TimedOut &&
               families.size() < kMostShrunk && families.insert(family_of(cases[i])).second) {
      result = shrink(options.target, cases[i], result, options.limits, options.shrink_seconds);
    }
    if (!result.choices && result.round > 0) {
      const Choices choices = cases[i].choices(options.target, result.round);
      cases[i].generator(choices);
      result.choices = to_string(choices.made());
    }
    std::cout << describe_fault(options.target, cases[i], result) << std::flush;
  }
}

/// Runs the cases, and drops those that were skipped. If the plugin does not even open, only the
/// attempt is reported.
Results run(const Options& options, std::vector<Case>& cases) {
  size_t done = 0;
  const auto show = [&](size_t number, const Result& result) {
    if (isatty(STDERR_FILENO) != 0) {
      std::cerr << "\r\033[K"
                << (++done < cases.size() && !is_fault(result.outcome)
                        ? text(done, " of ", cases.size())
                        : "");
    }
    if (is_fault(result.outcome) && !cases[number].generator) {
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
  // The cases that run one at a time go first, so that a run does not end on one core. A run that
  // stops at a fault leaves them for last.
  const bool alone_first = !options.limits.stops_at_a_fault;
  const auto second = std::ranges::stable_partition(cases, [&](const Case& each) {
                        return each.alone == alone_first;
                      }).begin();
  Results results;
  for (const std::vector<Case>& phase :
       {std::vector(cases.begin(), second), std::vector(second, cases.end())}) {
    const size_t first = results.cases.size();
    if (options.limits.stops_at_a_fault &&
        std::ranges::any_of(results.cases, is_fault, &Result::outcome)) {
      cases.erase(second, cases.end());
      break;
    }
    Limits limits = options.limits;
    limits.jobs = !phase.empty() && phase[0].alone ? 1 : limits.jobs;
    const auto show_own = [&](size_t number, const Result& result) {
      show(first + number, result);
    };
    std::ranges::move(supervise(options.target, phase, limits, show_own).cases,
                      std::back_inserter(results.cases));
  }
  results.identity = probe.identity;
  for (size_t i = cases.size(); i-- > 0;) {
    if (results.cases[i].outcome == Outcome::Skipped) {
      cases.erase(cases.begin() + static_cast<int64_t>(i));
      results.cases.erase(results.cases.begin() + static_cast<int64_t>(i));
    }
  }
  show_generated_faults(options, cases, results);
  return results;
}

int certify(Options& options, const Catalog& catalog, std::vector<Case> cases) {
  Target& target = options.target;
  target.plugin = fs::absolute(target.plugin).lexically_normal();
  for (const std::string& setting : options.settings) {
    const size_t sign = setting.find('=');
    target.settings[setting.substr(0, sign)] = setting.substr(sign + 1);
  }
  require_free_names({options.json, options.junit, options.page.html}, target);
  const std::string page = options.page.place(options.json, options.junit, target);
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
  Report report{target, catalog, cases, run(options, cases), hash};
  const bool whole =
      options.filter.empty() && !options.limits.stops_at_a_fault && !target.default_schedules;
  if (options.page.wants_speed(whole && !page.empty()) && !report.results.identity.abi.empty()) {
    report.speed = measure_speed(target, options.limits.seconds_per_case, options.page.peaks);
  }
  if (options.cache.empty()) {
    fs::remove_all(cache);
  }

  std::cout << report.summary();
  std::cout.flush();
  const std::string json = report.json();
  save({{options.json, json}, {options.junit, report.junit()}, {page, page_of(json)}});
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
  } catch (const std::invalid_argument& error) {
    app.exit(CLI::ValidationError("--choices", error.what()));
    return 2;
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
