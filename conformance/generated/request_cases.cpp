// Generated requests: at random, beside their twins, at the edges of sizes, and far into memory.
#include <bit>
#include <deque>
#include <set>

#include "generated/draft.hpp"
#include "harness/lengthened.hpp"
#include "harness/requests.hpp"
#include "harness/trial.hpp"

namespace tenon::conformance {
namespace {

constexpr int kRandomCases = 20;
constexpr Purpose kSmall{.share = 16};
constexpr int kFirstEdge = 5;  // the random cases cover what is below its power of two

/// Which of the plugin's kernels a case runs: its own choice, and any other that `seed` picks.
struct Pick {
  uint64_t seed;
  bool packs;

  explicit Pick(const Choices& choices)
      : seed(choices.below("kernel", 1000)), packs(choices.chance("packed")) {}

  void run(const Session& session, const Problem& problem, Distance distance = {}) const {
    Trial trial(session, problem, seed, distance);
    if (packs && distance.operand == kNone) {
      trial.pack();
    }
    const std::vector<sdk::Candidate> candidates = session.propose(trial.request());
    trial.run(candidates[0], candidates[0].default_schedule());
    Random random(seed);
    const sdk::Candidate& other = candidates[random() % candidates.size()];
    const sdk::Schedule schedule = random_schedule(other, random);
    const bool is_new = other.id != candidates[0].id || schedule != other.default_schedule();
    if (seed != 0 && is_new && !session.target.default_schedules) {
      trial.run(other, schedule);
    }
    if (distance.operand == kNone) {
      Kernel kernel = session.prepare(Lengthened(trial.request()).get(), candidates[0],
                                      candidates[0].default_schedule());
      trial.expect_bad_symbols_refused(kernel);
      trial.run_without_handles(std::move(kernel));
    }
  }
};

Body one_request(const Subject& subject, const Choices& choices, Purpose purpose) {
  return [problem = generate_problem(subject, choices, purpose),
          pick = Pick(choices)](const Session& session) {
    for (const Problem& each : as_the_plugin_takes(session, problem)) {
      pick.run(session, each);
    }
  };
}

/// A problem that differs in one choice, with all its choices. Empty if that has no other value.
std::optional<std::pair<Problem, Choices::Values>> twin_of(const Subject& subject,
                                                           Choices::Values fields,
                                                           const std::string& field,
                                                           uint64_t salt) {
  const int64_t value = fields.extract(field).mapped();
  for (uint64_t attempt = 0; salt > 0 && attempt < 12; ++attempt) {
    const Choices changed(salt * 100 + attempt, fields);
    Problem twin = generate_problem(subject, changed, kSmall);
    if (Choices::Values made = changed.all_made(); made[field] != value) {
      return std::pair(std::move(twin), std::move(made));
    }
  }
  return {};
}

/// For each choice that a request depends on, a problem that differs in it alone, and so on for the
/// choices that a twin brings in. They are all prepared before any runs, so a kernel must not be
/// taken for its twin's.
Body twins(const Subject& subject, const Choices& choices) {
  constexpr size_t kMostTwins = 48;
  const Choices first = choices.within("first");
  std::vector<Problem> problems{generate_problem(subject, first, kSmall)};
  std::deque<Choices::Values> parents{first.all_made()};
  std::set<std::string> varied;
  for (; !parents.empty() && problems.size() < kMostTwins; parents.pop_front()) {
    for (const auto& [field, value] : parents.front()) {
      if (!varied.insert(field).second) {
        continue;
      }
      auto twin = twin_of(subject, parents.front(), field, choices.below("twin_" + field, 100));
      if (twin && std::ranges::count(problems, twin->first.request, &Problem::request) == 0) {
        problems.push_back(std::move(twin->first));
        parents.push_back(std::move(twin->second));
      }
    }
  }
  return [problems](const Session& session) {
    std::vector<std::pair<std::unique_ptr<Trial>, Kernel>> prepared;
    for (const Problem& problem : problems) {
      try {
        auto trial =
            std::make_unique<Trial>(session, as_the_plugin_takes(session, problem).back(), 1);
        Kernel kernel = session.prepare(trial->request());
        prepared.emplace_back(std::move(trial), std::move(kernel));
      } catch (const Unsupported&) {
        if (&problem == problems.data()) {
          throw;
        }
      }
    }
    for (const auto& [trial, kernel] : prepared) {
      trial->run(kernel, text("prepared among ", prepared.size(), " twins"));
    }
  };
}

/// One operand at an offset past a power of two, or with rows that together span one.
Body far_operand(const Subject& subject, const Choices& choices, int power) {
  const Problem problem =
      generate_problem(subject, choices, {.share = 32, .brief = true, .dense = true});
  const auto operand = static_cast<int32_t>(
      choices.below("far_operand", static_cast<int64_t>(problem.request.operand_count())));
  const sdk::Value& value = problem.request.values[operand];
  const int64_t bytes = int64_t{1} << power;
  Distance distance{operand, static_cast<uint64_t>(bytes)};
  const int64_t rows = value.rank() < 2 ? 0 : value.shape[0].factor;
  const bool has_strides = !value.scheme && subject.profile != Profile::Programs;
  if (has_strides && rows > 1 && rows <= 64 && choices.chance("spans")) {
    const int64_t apart = sdk::divide_up(bytes / sdk::type_bytes(value.type), rows - 1);
    distance = {operand, 0, sdk::round_up(apart + value.strides[0].factor, 64)};
  }
  return [=, pick = Pick(choices)](const Session& session) {
    const uint64_t most =
        std::min(session.info.max_allocation_bytes, session.info.memory_bytes / 3);
    const uint64_t reach =
        distance.first_stride == 0 ? most : std::min(most, session.info.max_binding_bytes);
    if (static_cast<uint64_t>(bytes + bytes / 8) > reach) {
      throw Unsupported(text("the device takes no operand that reaches past ", bytes, " bytes"));
    }
    pick.run(session, problem, distance);
  };
}

void add_edge_cases(Catalog& catalog, const Subject& subject) {
  for (int64_t number = 0; number < std::ssize(subject.extents); ++number) {
    const Extent& extent = subject.extents[number];
    for (int64_t power = 1 << kFirstEdge; power < extent.most; power *= 2) {
      // A limit mostly lies at an even power. The largest byte and 16-bit number are limits too.
      const int64_t below = power == 1 << 8 || power == 1 << 16
                                ? 2
                                : 1 - std::countr_zero(static_cast<uint64_t>(power)) % 2;
      for (int64_t size = power + 1 - below; size <= power + 1; ++size) {
        catalog.generate(subject.profile, text("edges/", subject.name, "/", extent.name, "/", size),
                         [&subject](const Choices& choices) {
                           return one_request(subject, choices, {.share = 12, .brief = true});
                         },
                         {{"longest", number},
                          {extent.name, size},
                          {"kernel", size > power && size < 1000 ? size : 0}});
      }
    }
  }
}

}  // namespace

void add_request_cases(Catalog& catalog) {
  for (const Subject& subject : subjects()) {
    for (int i = 0; i < kRandomCases; ++i) {
      catalog.generate(
          subject.profile, text("random/", subject.name, "/", i),
          [&subject](const Choices& choices) { return one_request(subject, choices, {}); });
    }
    for (const int64_t share : {4, 64}) {
      catalog.explore(subject.profile,
                      text("random/", subject.name, share == 4 ? "/more" : "/more_small"),
                      [&subject, share](const Choices& choices) {
                        return one_request(subject, choices, {share});
                      });
    }
    catalog.explore(subject.profile, "twins/" + subject.name,
                    [&subject](const Choices& choices) { return twins(subject, choices); });
    if (subject.profile == Profile::Optional) {
      continue;  // these differ from a subject of `base` only in their types
    }
    add_edge_cases(catalog, subject);
    for (const int power : {20, 24, 27, 31, 32}) {
      for (int i = 0; i < 2; ++i) {
        catalog.generate(subject.profile, text("far/", subject.name, "/", power, "_bits/", i),
                         [&subject, power](const Choices& choices) {
                           return far_operand(subject, choices, power);
                         });
        catalog.cases.back().may_decline = true;
        catalog.cases.back().alone = power > 27;
      }
    }
  }
}

}  // namespace tenon::conformance
