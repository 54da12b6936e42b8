#include "harness/catalog.hpp"

#include "harness/sha256.hpp"
#include "harness/trial.hpp"

namespace tenon::conformance {

std::string_view name_of(Profile profile) {
  constexpr std::array<std::string_view, 6> kNames{"base",     "quantized", "fused",
                                                   "programs", "large",     "optional"};
  return kNames[static_cast<size_t>(profile)];
}

std::string name_of(const Shape& shape) {
  std::string joined;
  for (const sdk::Dim size : shape) {
    joined += sdk::text(joined.empty() ? "" : "x", size.factor);
  }
  return joined.empty() ? "scalar" : joined;
}

void Catalog::add(Profile profile, std::string name, std::function<void(const Session&)> body) {
  cases.push_back({std::move(name), profile, std::move(body)});
}

void Catalog::problem(Profile profile, std::string name, std::function<void(Problem&)> build,
                      std::function<bool(const TenonDeviceInfo&)> claimed) {
  const uint64_t seed = std::stoull(sha256(name).substr(0, 12), nullptr, 16);
  add(profile, std::move(name),
      [seed, build = std::move(build), claimed = std::move(claimed)](const Session& session) {
        Problem problem;
        build(problem);
        try {
          run_problem(session, problem, seed);
        } catch (const Unsupported& declined) {
          if (claimed && claimed(session.info)) {
            throw Failure(sdk::text("the device claims this, but ", declined.what()));
          }
          throw;
        }
      });
}

}  // namespace tenon::conformance
