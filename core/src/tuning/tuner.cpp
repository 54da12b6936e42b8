#include "tuning/tuner.hpp"

#include <algorithm>
#include <numeric>

#include "support/error.hpp"
#include "tuning/short_caches.hpp"

namespace tenon::core {
namespace {

/// Products against bytes, for ranking requests before anything is measured.
constexpr double kOperationsForByte = 16;
constexpr double kLongestBudget = 1e6;

/// The verdict for this very request, unless the plugin no longer offers its winner for it.
std::optional<Decision> decision_of(const Verdict& verdict, const Task& task) {
  if (verdict.kind != Verdict::Kind::Chosen) {
    return Decision{{}, verdict.kind == Verdict::Kind::Unfused};
  }
  const std::vector<sdk::Candidate>& candidates = task.proposal.candidates;
  const auto candidate = std::ranges::find(candidates, verdict.candidate, &sdk::Candidate::id);
  const auto has = [](const sdk::Axis& axis, int64_t value) {
    return std::ranges::count(axis.values, value) > 0;
  };
  return candidate != candidates.end() && std::ranges::equal(candidate->axes, verdict.schedule, has)
             ? std::optional(Decision{Choice{*candidate, verdict.schedule}})
             : std::nullopt;
}

std::string winner_of(const Decision& decision, const Task& task) {
  return decision.unfused
             ? "unfused"
             : decision.choice.value_or(Choice::default_of(task.proposal.candidates[0])).name();
}

/// "matmul add: f32[1, 64], w q4_0[64, 64]"
std::string subject_of(const Task& task) {
  const Group& group = *task.groups[0];
  const Node& anchor = *std::ranges::max_element(group.nodes, {}, [](const Node& node) {
    return node.op == TENON_OP_MATMUL || node.op == TENON_OP_CONVOLUTION ? 2
           : node.op != TENON_OP_MAP                                     ? 1
                                                                         : 0;
  });
  std::string subject = group.ops();
  for (const View& input :
       std::span(anchor.inputs).first(std::min<size_t>(anchor.inputs.size(), 2))) {
    Dims sizes;
    std::ranges::transform(input.shape, std::back_inserter(sizes),
                           [&](Dim size) { return task.graph.symbols.largest(size); });
    if (input) {
      const Storage& storage = task.graph[input];
      subject += text(" ", storage.scheme ? storage.scheme->name() : sdk::type_name(storage.type),
                      task.graph.symbols.describe(sizes));
    }
  }
  return subject;
}

}  // namespace

Findings Tuner::tune(const Task& task, Clock::time_point deadline) {
  try {
    if (store_ && Clock::now() < deadline) {
      if (const auto shortened = with_short_caches(task.graph, *task.groups[0])) {
        Task lighter{shortened->graph, task.regions, task.groups, task.proposal};
        lighter.groups[0] = &shortened->group;
        return search(device_, judge_(), store_->roofline(), lighter, deadline);
      }
      return search(device_, judge_(), store_->roofline(), task, deadline);
    }
    return {.verdict = {}, .notes = "stopped: the time is spent\n"};
  } catch (const sdk::Error& error) {
    if (error.status() == TENON_DEVICE_FAILED) {
      throw;
    }
    device_.runtime().log().write(
        TENON_LOG_INFO, text("tuning ", task.groups[0]->ops(), " failed: ", error.what()));
    return {.verdict = {}, .notes = text("failed: ", error.what(), "\n")};
  }
}

std::vector<Decision> Tuner::decide(const Graph& graph, std::span<const Region> regions,
                                    std::span<const Group* const> groups, TuningBudget& budget) {
  struct Job {
    Task task;
    std::vector<size_t> places{};
    double cost = 0;
  };
  std::map<std::string, Job> jobs;
  for (size_t i = 0; i < groups.size(); ++i) {
    const sdk::Request& request = groups[i]->request.request;
    const auto [entry, fresh] =
        jobs.try_emplace(sdk::to_string(request), Job{{graph, regions, {}, {}}});
    Job& job = entry->second;
    job.task.proposal = fresh ? device_.propose(request) : job.task.proposal;
    job.task.groups.push_back(groups[i]);
    job.places.push_back(i);
    const Work work = Work::of(graph, *groups[i]);
    job.cost += work.bytes + work.operations / kOperationsForByte;
  }
  std::vector<const Job*> queue;
  for (const auto& [key, job] : jobs) {
    if (has_alternatives(job.task)) {
      queue.push_back(&job);
    }
  }
  std::ranges::stable_sort(queue, std::greater(), &Job::cost);

  std::vector<Decision> decisions(groups.size());
  const bool wanted = budget.unlimited || (!device_.runtime().settings().tuning.frozen &&
                                           device_.runtime().settings().tuning.budget > 0);
  const bool searches = wanted && budget.searches;
  for (uint32_t number = 0; number < queue.size(); ++number) {
    const Task& task = queue[number]->task;
    Store& store = store_ ? *store_ : store_.emplace(device_);
    const std::string bucket = store.bucket_of(task.groups[0]->request.request);
    const std::optional<Verdict> known = store.find(bucket);
    const bool cached = known && (known->whole || !budget.unlimited);
    budget.missed = budget.missed || (!cached && wanted && !searches);
    Findings findings{known.value_or(Verdict{})};
    if (!cached && searches) {
      budget.before_search(number, queue.size());
      const Clock::time_point start = Clock::now();
      const std::chrono::duration<double> allowed(std::min(budget.seconds, kLongestBudget));
      findings = tune(task, budget.unlimited
                                ? Clock::time_point::max()
                                : start + std::chrono::duration_cast<Clock::duration>(allowed));
      budget.seconds -= std::chrono::duration<double>(Clock::now() - start).count();
    }
    const Decision decision = decision_of(findings.verdict, task).value_or(Decision{});
    const std::string subject = subject_of(task);
    const std::string winner = winner_of(decision, task);
    // What the budget did not reach is stored too, so that a second run tunes nothing.
    if (!cached && searches) {
      findings.verdict.summary =
          text(subject, ": ", winner, findings.verdict.whole ? "" : " (search cut short)");
      store.keep(bucket, findings.verdict);
    }
    for (const size_t place : queue[number]->places) {
      decisions[place] = decision;
    }
    if (budget.report) {
      const Verdict& verdict = findings.verdict;
      budget.report({sizeof(TenonTuningReport), cached ? 1U : 0U, number,
                     static_cast<uint32_t>(queue.size()), subject.c_str(), winner.c_str(),
                     findings.notes.c_str(), static_cast<uint32_t>(task.groups.size()),
                     findings.points, findings.tried, findings.samples, verdict.default_seconds,
                     verdict.seconds, verdict.roofline_seconds});
    }
  }
  return decisions;
}

}  // namespace tenon::core
