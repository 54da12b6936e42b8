// tenon tune, and tenon cache.
#include <algorithm>
#include <iomanip>
#include <map>
#include <utility>

#include "commands/exec.hpp"
#include "commands/output.hpp"
#include "console.hpp"
#include "hub/hub.hpp"
#include "tenon/engine.hpp"

namespace tenon::host {
namespace {

/// The top of each range of lengths that has a plan of its own.
constexpr std::array<int64_t, 11> kLengths{1, 16, 32, 64, 96, 128, 192, 256, 320, 384, 512};

Json to_json(int64_t length, const TenonTuningReport& report) {
  std::vector<std::string> notes;
  std::istringstream lines(report.notes);
  for (std::string line; std::getline(lines, line);) {
    notes.push_back(line);
  }
  return {{"length", length},
          {"request", report.request},
          {"winner", report.winner},
          {"cached", report.cached != 0},
          {"uses", report.uses},
          {"schedules", report.schedules},
          {"tried", report.tried},
          {"samples", report.samples},
          {"default_seconds", report.default_seconds},
          {"winner_seconds", report.winner_seconds},
          {"roofline_seconds", report.roofline_seconds},
          {"notes", notes}};
}

void print_table(const Json& requests, bool with_notes) {
  std::cout << "tokens  default us   winner us  roofline  request: winner\n";
  for (const Json& each : requests) {
    const double seconds = each["winner_seconds"];
    std::cout << std::setw(6) << each["length"].get<int64_t>() << std::setw(12)
              << fixed(each["default_seconds"].get<double>() * 1e6, 1) << std::setw(12)
              << fixed(seconds * 1e6, 1) << std::setw(9)
              << (seconds > 0 ? fixed(100 * each["roofline_seconds"].get<double>() / seconds, 0)
                              : "-")
              << "%  " << each["request"].get<std::string>() << ": "
              << each["winner"].get<std::string>() << '\n';
    for (const Json& note : with_notes ? each["notes"] : Json::array()) {
      std::cout << std::string(44, ' ') << note.get<std::string>() << '\n';
    }
  }
}

TenonCaches caches_of(const Options& options) {
  return (options.cache != "tuning" ? TenonCaches{TENON_CACHE_KERNELS} : 0) |
         (options.cache != "kernels" ? TenonCaches{TENON_CACHE_TUNING} : 0);
}

/// A sink that shows progress, and adds each report to `requests`.
auto collecting(Json& requests, Progress& progress, int64_t length) {
  return [&requests, &progress, length](const TenonTuningReport& report) {
    progress.step(report.number + 1, report.count);
    requests.push_back(to_json(length, report));
  };
}

template <class Runner>
void tune_lengths(const Runner& runner, int64_t context_length, Json& requests) {
  int64_t previous = 0;
  for (const int64_t top : kLengths) {
    const int64_t length = std::min(top, context_length);
    if (std::exchange(previous, length) != length) {
      Progress progress("tuning runs of " + std::to_string(length) +
                        (length == 1 ? " token" : " tokens"));
      runner.tune(length, collecting(requests, progress, length));
    }
  }
}

/// A session serves `bench` and `logits`, and an engine `run` and `serve`. Most requests are
/// shared.
void tune_language_model(const Options& options, Json& requests) {
  const Context context(open_runtime(options));
  const std::string path = locate_model(options.model);
  const Model model(path);
  const SessionOptions chosen = session_options(model, options, 4096);
  {
    const Session session(context, model, chosen);
    tune_lengths(session, session.info().context_length, requests);
  }
  std::optional<Tokenizer> tokenizer;
  try {
    tokenizer.emplace(path);
  } catch (const Error&) {
    return;  // nor could `run` make an engine
  }
  const Engine engine(context, model, *tokenizer, chosen);
  Json more = Json::array();
  tune_lengths(engine, engine.context_length(), more);
  std::copy_if(more.begin(), more.end(), std::back_inserter(requests),
               [](const Json& each) { return each["cached"] == false; });
}

}  // namespace

void tune(const Options& options) {
  Json requests = Json::array();
  if (names_onnx(options)) {
    OnnxJob job(options, true);
    Progress progress("tuning " + options.model);
    job.session.tune(job.inputs, collecting(requests, progress, options.length));
  } else {
    tune_language_model(options, requests);
  }
  const int64_t cached = std::count_if(requests.begin(), requests.end(),
                                       [](const Json& each) { return each["cached"] == true; });
  const int64_t tuned = std::ssize(requests) - cached;
  if (options.json) {
    print({{"tuned", tuned}, {"cached", cached}, {"requests", requests}});
    return;
  }
  print_table(requests, options.verbose);
  std::cout << tuned << " tuned, " << cached << " cached\n";
}

void list_cache(const Options& options) {
  Json entries = Json::array();
  std::map<std::string, std::pair<int64_t, uint64_t>> kernels;
  open_runtime(options).list_cache(caches_of(options), [&](const TenonCacheEntry& entry) {
    const bool tuning = entry.cache == TENON_CACHE_TUNING;
    entries.push_back({{"cache", tuning ? "tuning" : "kernels"},
                       {"description", entry.description},
                       {"bytes", entry.bytes},
                       {"path", entry.path}});
    if (!tuning) {
      kernels[entry.description].first += 1;
      kernels[entry.description].second += entry.bytes;
    }
  });
  std::ranges::sort(entries.get_ref<Json::array_t&>(), {},
                    [](const Json& each) { return each["description"].get<std::string>(); });
  if (options.json) {
    print({{"entries", entries}});
    return;
  }
  for (const Json& each : entries) {
    std::cout << (each["cache"] == "tuning"
                      ? "tuning   " + each["description"].get<std::string>() + "\n"
                      : "");
  }
  for (const auto& [plugin, total] : kernels) {
    std::cout << "kernels  " << plugin << ": " << total.first << ", "
              << size_text(static_cast<double>(total.second)) << '\n';
  }
  if (entries.empty()) {
    notice("the cache is empty");
  }
}

void clear_cache(const Options& options) { open_runtime(options).clear_cache(caches_of(options)); }

void export_cache(const Options& options) {
  notice("exported " + std::to_string(open_runtime(options).export_cache(options.output)) +
         " entries: name the folder in the setting tuning.shipped_dir");
}

}  // namespace tenon::host
