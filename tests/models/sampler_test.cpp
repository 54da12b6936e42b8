#include <gtest/gtest.h>

#include <cmath>

#include "tenon/models.hpp"

namespace tenon {
namespace {

/// How often each of four tokens of probability 0.1, 0.4, 0.2 and 0.3 is picked.
void expect_shares(const SamplerOptions& options, const std::vector<double>& weights) {
  constexpr int kDraws = 40000;
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  const Sampler sampler(options);
  std::vector<double> counts(4);
  for (int draw = 0; draw < kDraws; ++draw) {
    ++counts.at(sampler.pick(logits));
  }
  const double total = weights[0] + weights[1] + weights[2] + weights[3];
  for (size_t token = 0; token < 4; ++token) {
    EXPECT_NEAR(counts[token] / kDraws, weights[token] / total, weights[token] == 0 ? 0 : 0.01)
        << token;
  }
}

TEST(Sampler, FollowsTheProbabilities) {
  expect_shares({.temperature = 1, .top_p = 1}, {1, 4, 2, 3});
}
TEST(Sampler, SharpensThemAtALowTemperature) {
  expect_shares({.temperature = 0.5, .top_p = 1}, {1, 16, 4, 9});
}
TEST(Sampler, IsGreedyByDefault) { expect_shares({}, {0, 1, 0, 0}); }
TEST(Sampler, KeepsTheTopK) { expect_shares({.temperature = 1, .top_k = 2}, {0, 4, 0, 3}); }
TEST(Sampler, KeepsTheFewestThatReachTopP) {
  expect_shares({.temperature = 1, .top_p = 0.75}, {0, 4, 2, 3});
}

TEST(Sampler, RefusesNonsense) {
  EXPECT_THROW(Sampler({.temperature = -1}), Error);
  EXPECT_THROW(Sampler({.top_p = 2}), Error);
  EXPECT_THROW(Sampler({.temperature = 1}).pick(std::vector<float>{0, NAN}), Error);
  EXPECT_THROW(Sampler({.temperature = 1}).pick({}), Error);
}

}  // namespace
}  // namespace tenon
