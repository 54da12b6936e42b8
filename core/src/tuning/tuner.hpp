// Decides how each group of a plan runs: from the cache, by a search within a budget, or by
// default.
#pragma once

#include "tenon/tenon.h"
#include "tuning/search.hpp"

namespace tenon::core {

struct Decision {
  std::optional<Choice> choice;  // nothing: the plugin's own
  bool unfused = false;
};

/// What one plan may spend on tuning.
struct TuningBudget {
  double seconds = 0;  // it is lowered by what is spent
  /// Searches to the end, whatever it costs, and again where a budget once cut a search short.
  bool unlimited = false;
  std::function<void(const TenonTuningReport&)> report{};
  /// Called before each search, with the requests that are done and all of them. It may throw.
  std::function<void(uint64_t, uint64_t)> before_search{};
  bool searches = true;  // or else only the cache is asked
  bool missed = false;   // it is set if a search was left out for that reason
};

class Tuner {
 public:
  /// `judge` gives the CPU, or null. It is called only if there is something to tune.
  Tuner(const Device& device, std::function<const Device*()> judge)
      : device_(device), judge_(std::move(judge)) {}

  /// One for each group. Those that cost most are tuned first.
  std::vector<Decision> decide(const Graph& graph, std::span<const Region> regions,
                               std::span<const Group* const> groups, TuningBudget& budget);

 private:
  Findings tune(const Task& task, Clock::time_point deadline);

  const Device& device_;
  std::function<const Device*()> judge_;
  std::optional<Store> store_;
};

}  // namespace tenon::core
