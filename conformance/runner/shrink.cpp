#include "runner/shrink.hpp"

#include <algorithm>
#include <chrono>

namespace tenon::conformance {
namespace {

using Values = Choices::Values;
/// New values for some choices. One that is 0 becomes its simplest.
using Change = Values;

class Shrinker {
 public:
  Shrinker(const Target& target, const Case& failed, uint64_t round, Limits limits, double seconds)
      : target_(target),
        failed_(failed),
        limits_(limits),
        end_(std::chrono::steady_clock::now() +
             std::chrono::milliseconds(std::llround(seconds * 1000))) {
    const Choices choices = failed.choices(target, round);
    failed.generator(choices);
    values_ = choices.made();
  }

  /// Runs the case with these changes in a process of its own, and keeps them if it still fails.
  bool keep(std::span<const Change> changes) {
    const Values values = changed(changes);
    Result result = run({values})[0];
    if (!is_fault(result.outcome)) {
      return false;
    }
    values_ = values;
    result.choices = to_string(values);
    best = std::move(result);
    return true;
  }

  /// Tries each change by itself, side by side, and keeps as many of those that fail as it can.
  /// Returns whether it kept any.
  bool try_each(std::vector<Change> changes) {
    constexpr size_t kAtOnce = 32;
    const Values before = values_;
    for (size_t first = 0; first < changes.size() && in_time(); first += kAtOnce) {
      const auto some =
          std::span(changes).subspan(first, std::min(kAtOnce, changes.size() - first));
      std::vector<Values> cases;
      std::ranges::transform(some, std::back_inserter(cases),
                             [&](const Change& each) { return changed({&each, 1}); });
      const std::vector<Result> results = run(cases);
      std::vector<Change> failing;
      for (size_t i = 0; i < some.size(); ++i) {
        if (is_fault(results[i].outcome) && cases[i] != values_) {
          failing.push_back(some[i]);
        }
      }
      keep_most(failing);
    }
    return values_ != before;
  }

  /// For each part of the case, such as a step or an operand, all its choices at their simplest.
  std::vector<Change> simplest_parts() const {
    std::map<std::string, Change> parts;
    for (const auto& [name, value] : values_) {
      parts[name.substr(0, name.find('.'))][name] = 0;
    }
    std::vector<Change> changes;
    std::ranges::transform(parts, std::back_inserter(changes),
                           &decltype(parts)::value_type::second);
    return changes;
  }

  /// For each choice, its value less this share of it.
  std::vector<Change> smaller(int64_t one_in) const {
    std::vector<Change> changes;
    for (const auto& [name, value] : values_) {
      if (value >= one_in) {
        changes.push_back({{name, value - value / one_in}});
      }
    }
    return changes;
  }

  std::optional<Result> best;

 private:
  bool in_time() const { return std::chrono::steady_clock::now() < end_; }

  void keep_most(std::span<const Change> changes) {
    if (!changes.empty() && in_time() && !keep(changes) && changes.size() > 1) {
      keep_most(changes.first(changes.size() / 2));
      keep_most(changes.subspan(changes.size() / 2));
    }
  }

  /// Without the choices that the case then no longer makes.
  Values changed(std::span<const Change> changes) const {
    Values values = values_;
    for (const Change& change : changes) {
      for (const auto& [name, value] : change) {
        values[name] = value;
      }
    }
    const Choices choices({}, values);
    failed_.generator(choices);
    return choices.made();
  }

  std::vector<Result> run(const std::vector<Values>& variants) const {
    std::vector<Case> cases;
    cases.reserve(variants.size());
    for (const Values& values : variants) {
      cases.push_back({std::to_string(cases.size()), failed_.profile, [&](const Session& session) {
                         failed_.generator(Choices({}, values))(session);
                       }});
    }
    return supervise(target_, cases, limits_, [](size_t, const Result&) {}).cases;
  }

  const Target& target_;
  const Case& failed_;
  Limits limits_;
  std::chrono::steady_clock::time_point end_;
  Values values_;
};

}  // namespace

Result shrink(const Target& target, const Case& failed, Result failure, Limits limits,
              double seconds) {
  limits.seconds_per_case = std::min(limits.seconds_per_case, 10 + 2 * failure.seconds);
  limits.stops_at_a_fault = false;
  Shrinker shrinker(target, failed, failure.round, limits, seconds);
  if (!shrinker.keep({})) {
    failure.message +=
        "\nit passed in a process of its own: it depends on earlier cases, or on timing";
    return failure;
  }
  while (shrinker.try_each(shrinker.simplest_parts()) || shrinker.try_each(shrinker.smaller(1)) ||
         shrinker.try_each(shrinker.smaller(2)) || shrinker.try_each(shrinker.smaller(8))) {
  }
  Result simplest = shrinker.best.value_or(failure);
  simplest.seconds = failure.seconds;
  simplest.round = failure.round;
  return simplest;
}

}  // namespace tenon::conformance
