#include "harness/catalog.hpp"

#include "harness/trial.hpp"

namespace tenon::conformance {

std::string_view name_of(Profile profile) {
  constexpr std::array<std::string_view, 9> kNames{
      "base", "quantized", "fused", "programs", "models", "hybrid", "vision", "large", "optional"};
  return kNames[static_cast<size_t>(profile)];
}

std::vector<std::string> profile_names() {
  std::vector<std::string> names(static_cast<size_t>(Profile::Optional));
  for (size_t i = 0; i < names.size(); ++i) {
    names[i] = name_of(static_cast<Profile>(i));
  }
  return names;
}

std::string name_of(const Shape& shape) {
  std::string joined;
  for (const sdk::Dim size : shape) {
    joined += sdk::text(joined.empty() ? "" : "x", size.factor);
  }
  return joined.empty() ? "scalar" : joined;
}

void Catalog::add(Profile profile, std::string name, Body body) {
  cases.push_back({std::move(name), profile, std::move(body)});
}

Choices Case::choices(const Target& target, uint64_t round) const {
  return target.choices ? Choices({}, *target.choices)
                        : Choices(seed_of(name, target.seed) + round, pinned);
}

void Catalog::generate(Profile profile, std::string name, Generator generator,
                       Choices::Values pinned) {
  Case made{std::move(name),      profile,          {}, profile != Profile::Base,
            std::move(generator), std::move(pinned)};
  made.body = [made](const Session& session) {
    made.generator(made.choices(session.target))(session);
  };
  cases.push_back(std::move(made));
}

void Catalog::explore(Profile profile, std::string name, Generator generator) {
  generate(profile, std::move(name), std::move(generator));
  cases.back().explores = true;
}

void Catalog::problem(Profile profile, const std::string& name, std::function<void(Problem&)> build,
                      std::function<bool(const TenonDeviceInfo&)> claimed) {
  add(profile, name,
      [=, build = std::move(build), claimed = std::move(claimed)](const Session& session) {
        Problem problem;
        problem.shares_candidates = (profile == Profile::Quantized || profile == Profile::Fused) &&
                                    !name.starts_with("known/");
        build(problem);
        try {
          run_problem(session, problem, seed_of(name, session.target.seed));
        } catch (const Unsupported& declined) {
          if (claimed && claimed(session.info)) {
            throw Failure(sdk::text("the device claims this, but ", declined.what()));
          }
          throw;
        }
      });
}

}  // namespace tenon::conformance
