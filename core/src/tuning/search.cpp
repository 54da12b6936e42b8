// The pruned search starts with each candidate's default, and then walks from the best of them, one
// step along one axis at a time, for as long as that gains.
#include <algorithm>
#include <cmath>

#include "support/error.hpp"
#include "tenon/abi/program.h"
#include "tuning/race.hpp"
#include "tuning/reference.hpp"
#include "tuning/space.hpp"

namespace tenon::core {
namespace {

/// A gain below this share is taken for noise.
constexpr double kNoise = 0.02;
constexpr double kNearLimit = 1.1;
/// The measured peak is that of a default kernel, which a tuned one may pass by so much.
constexpr double kAbovePeak = 1.5;
/// So many bytes come from memory on each run, and not from a cache.
constexpr double kColdBytes = 64 << 20;
/// A second candidate is walked from too if its default is within this of the best.
constexpr double kWorthAWalk = 1.25;
constexpr int kSamplesInRound = 1;
constexpr int kSamplesInFinal = 9;
/// A check makes, packs and reads its operands at about this rate.
constexpr double kCheckedBytesPerSecond = 3e8;

bool has_parts(const Task& task) { return task.groups[0]->nodes.size() > 1; }

class Search {
 public:
  Search(const Device& device, const Device* judge, const Roofline& roofline, const Task& task,
         Clock::time_point deadline)
      : device_(device),
        judge_(judge),
        roofline_(roofline),
        task_(task),
        group_(*task.groups[0]),
        work_(Work::of(task.graph, group_)),
        check_seconds_(work_.bytes / kCheckedBytesPerSecond),
        track_(device, task, roofline.seconds(work_), deadline, findings_) {}

  Findings run() {
    findings_.verdict.roofline_seconds = roofline_.seconds(work_);
    try {
      track_.require_time(check_seconds_ + kSamplesInFinal * roofline_.seconds(work_));
      lay_out();
      explore();
      conclude();
      findings_.verdict.whole = !cut_short_;
    } catch (const OutOfTime&) {
      track_.note("stopped: the time is spent");
    }
    for (const Runner& runner : runners_) {
      if (runner.trial && std::isfinite(runner.seconds)) {
        const int64_t tenths = std::llround(runner.seconds * 1e7);
        track_.note(text("timed ", runner.name, ": ", tenths / 10, ".", tenths % 10, " us"));
      }
    }
    return std::move(findings_);
  }

 private:
  Choice choice_of(const Point& point) const {
    return {candidates_[point.candidate], point.schedule};
  }

  void lay_out() {
    candidates_ = task_.proposal.candidates;
    std::ranges::copy(task_.proposal.lacking, std::back_inserter(candidates_));
    const sdk::Request& request = group_.request.request;
    points_ =
        space_of(candidates_, device_.runtime().settings().tuning.axes,
                 Constraints::of(device_.info(), device_.features()),
                 [&](const Point& point) { return device_.estimate(request, choice_of(point)); });
    findings_.points = static_cast<uint32_t>(points_.size());
    std::map<std::string, int> reasons;
    for (const Point& point : points_) {
      if (!point.pruned.empty()) {
        ++reasons[point.pruned];
      }
      runners_.push_back({choice_of(point).name(), [this, &request, choice = choice_of(point)] {
                            return std::vector<Part>{{&group_, device_.prepare(request, choice)}};
                          }});
    }
    for (const auto& [reason, count] : reasons) {
      track_.note(text("pruned ", count, ": ", reason));
    }
    usual_ = &runners_[nearest_to_default(0).value_or(0)];
    for (const Node& node : has_parts(task_) ? group_.nodes : std::vector<Node>()) {
      parts_.push_back(Group::of(task_.graph, node));
    }
    unfused_.prepare = [this] {
      std::vector<Part> parts;
      for (const Group& part : parts_) {
        parts.push_back({&part, device_.prepare(part.request.request)});
      }
      return parts;
    };
  }

  /// In steps along the axes.
  int64_t distance(const Point& point, const sdk::Schedule& to) const {
    int64_t steps = 0;
    for (size_t i = 0; i < to.size(); ++i) {
      const std::vector<int64_t>& values = candidates_[point.candidate].axes[i].values;
      steps +=
          std::abs(std::ranges::find(values, point.schedule[i]) - std::ranges::find(values, to[i]));
    }
    return steps;
  }

  std::optional<size_t> nearest_to_default(size_t candidate) const {
    const sdk::Schedule usual = candidates_[candidate].default_schedule();
    std::optional<size_t> nearest;
    for (size_t i = 0; i < points_.size(); ++i) {
      if (points_[i].candidate == candidate && points_[i].pruned.empty() &&
          (!nearest || distance(points_[i], usual) < distance(points_[*nearest], usual))) {
        nearest = i;
      }
    }
    return nearest;
  }

  /// The nearest point that is left in each direction along each axis.
  std::vector<size_t> neighbours(const Point& centre) const {
    std::map<std::pair<size_t, bool>, size_t> nearest;
    for (size_t i = 0; i < points_.size(); ++i) {
      const sdk::Schedule& schedule = points_[i].schedule;
      if (points_[i].candidate != centre.candidate || !points_[i].pruned.empty() ||
          runners_[i].dropped) {
        continue;
      }
      const auto [own, other] = std::ranges::mismatch(schedule, centre.schedule);
      if (own != schedule.end() && std::equal(own + 1, schedule.end(), other + 1)) {
        size_t& best =
            nearest.try_emplace({own - schedule.begin(), *own > *other}, i).first->second;
        best = distance(points_[i], centre.schedule) < distance(points_[best], centre.schedule)
                   ? i
                   : best;
      }
    }
    std::vector<size_t> found;
    std::ranges::transform(nearest, std::back_inserter(found),
                           [](const auto& each) { return each.second; });
    return found;
  }

  /// Only memory and the launch give a limit that no kernel passes.
  bool near_limit(const Runner& runner) const {
    const double cold =
        work_.bytes + work_.constant_bytes * static_cast<double>(task_.groups.size() - 1);
    return runner.seconds <=
           kNearLimit * (roofline_.launch_seconds +
                         (cold >= kColdBytes ? roofline_.memory_seconds(work_) : 0));
  }

  /// Races the untried ones among these points against the leader, the most promising first.
  Runner* challenge(Runner* leader, std::vector<size_t> numbers) {
    std::ranges::stable_sort(numbers, {}, [&](size_t i) { return -points_[i].fill; });
    std::vector<Runner*> field{usual_};
    if (leader != usual_) {
      field.push_back(leader);
    }
    const size_t known = field.size();
    for (const size_t i : numbers) {
      if (runners_[i].trial || runners_[i].dropped) {
        continue;
      }
      if (roofline_.compute_seconds(work_) / points_[i].fill > kAbovePeak * leader->seconds &&
          points_[i].fill < 1) {
        track_.note(text("pruned ", runners_[i].name,
                         ": the roofline of its grid is slower than the leader"));
      } else {
        field.push_back(&runners_[i]);
      }
    }
    if (field.size() == known) {
      return leader;
    }
    // The final and the check must still fit.
    track_.require_time(check_seconds_ + (2 * kSamplesInFinal +
                                          kSamplesInRound * static_cast<double>(field.size())) *
                                             usual_->seconds);
    Runner& winner = track_.race(field, kSamplesInRound, Rounds::Halving);
    return winner.seconds < leader->seconds * (1 - kNoise) ? &winner : leader;
  }

  Runner* walk_from(Runner* leader) {
    for (Runner* last = nullptr; leader != last && !near_limit(*leader);) {
      last = leader;
      leader = challenge(leader, neighbours(points_[leader - runners_.data()]));
    }
    return leader;
  }

  void explore() {
    if (device_.runtime().settings().tuning.exhaustive) {
      std::vector<Runner*> field{usual_};
      for (size_t i = 0; i < points_.size(); ++i) {
        if (points_[i].pruned.empty() && &runners_[i] != usual_) {
          field.push_back(&runners_[i]);
        }
      }
      track_.race(field, kSamplesInFinal, Rounds::One);
      return;
    }
    if (near_limit(track_.race({usual_}, kSamplesInRound, Rounds::One))) {
      track_.note("stopped: the default is near the roofline");
      near_ = true;
      return;
    }
    std::vector<size_t> starts;
    for (size_t candidate = 0; candidate < candidates_.size(); ++candidate) {
      if (const std::optional<size_t> start = nearest_to_default(candidate)) {
        starts.push_back(*start);
      }
    }
    try {
      challenge(usual_, starts);
      std::ranges::stable_sort(starts, {}, [&](size_t i) { return runners_[i].seconds; });
      const double best_start = runners_[starts[0]].seconds;
      for (const size_t start : std::span(starts).first(std::min<size_t>(starts.size(), 2))) {
        if (!runners_[start].dropped && runners_[start].seconds <= kWorthAWalk * best_start &&
            near_limit(*walk_from(&runners_[start]))) {
          track_.note("stopped: the leader is near the roofline");
          break;
        }
      }
    } catch (const OutOfTime&) {
      cut_short_ = true;
    }
  }

  /// The best meets the default again. A winner must beat it beyond noise, and then be right.
  void conclude() {
    Verdict& verdict = findings_.verdict;
    for (std::optional<Reference> reference;;) {
      std::vector<Runner*> field;
      for (Runner& runner : runners_) {
        field.insert(
            field.end(),
            runner.trial && &runner != usual_ && runner.seconds < usual_->seconds * (1 - kNoise)
                ? 1
                : 0,
            &runner);
      }
      std::ranges::stable_sort(field, {}, &Runner::seconds);
      field.resize(std::min<size_t>(field.size(), 1));
      field.insert(field.begin(), usual_);
      if (has_parts(task_) && !near_ && !unfused_.dropped) {
        field.push_back(&unfused_);
      }
      Runner& winner =
          field.size() > 1 ? track_.race(field, kSamplesInFinal, Rounds::UntilClear) : *usual_;
      verdict.default_seconds = verdict.seconds =
          std::isfinite(usual_->seconds) ? usual_->seconds : 0;
      if (!(winner.seconds < usual_->seconds * (1 - kNoise))) {
        return;
      }
      if (&winner == &unfused_) {
        verdict.kind = Verdict::Kind::Unfused;
        verdict.seconds = winner.seconds;
        return;
      }
      track_.require_time(check_seconds_);
      const Reference& expected =
          reference ? *reference : reference.emplace(device_, judge_, task_.graph, group_);
      if (const std::string fault = expected.fault_of(winner.parts[0].kernel); !fault.empty()) {
        track_.drop(winner, "it is wrong: " + fault);
        continue;
      }
      const Choice choice = choice_of(points_[&winner - runners_.data()]);
      verdict.kind = Verdict::Kind::Chosen;
      verdict.candidate = choice.candidate.id;
      verdict.schedule = choice.schedule;
      verdict.seconds = winner.seconds;
      return;
    }
  }

  const Device& device_;
  const Device* judge_;
  const Roofline& roofline_;
  const Task& task_;
  const Group& group_;
  Work work_;
  double check_seconds_;
  Findings findings_;
  Track track_;
  std::vector<sdk::Candidate> candidates_;
  std::vector<Point> points_;
  std::vector<Runner> runners_;  // one for each point
  Runner* usual_ = nullptr;
  std::vector<Group> parts_;
  Runner unfused_{"unfused", {}};
  bool near_ = false;
  bool cut_short_ = false;
};

}  // namespace

bool has_alternatives(const Task& task) {
  const Node& node = task.groups[0]->nodes[0];
  // Made-up integers could take a program outside its buffers, or keep it in a loop.
  if (node.op == TENON_OP_PROGRAM &&
      (node.source || std::ranges::any_of(task.groups[0]->request.operands, [&](const View& view) {
         return sdk::compute_type(task.graph[view].type) != TENON_TYPE_F32;
       }))) {
    return false;
  }
  const std::vector<sdk::Candidate>& candidates = task.proposal.candidates;
  return !candidates.empty() && (candidates.size() > 1 || has_parts(task) ||
                                 std::ranges::any_of(candidates[0].axes, [](const sdk::Axis& axis) {
                                   return axis.values.size() > 1;
                                 }));
}

Findings search(const Device& device, const Device* judge, const Roofline& roofline,
                const Task& task, Clock::time_point deadline) {
  return Search(device, judge, roofline, task, deadline).run();
}

}  // namespace tenon::core
