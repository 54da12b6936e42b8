// What the planner chooses. Nothing here is compiled.
#include <gtest/gtest.h>

#include "plan/packing.hpp"
#include "requests.hpp"

namespace tenon::cuda {
namespace {

Work default_work(const Request& request, const Target& target = Target(kHopper, 132)) {
  const Candidate first = candidates_for(request, target).at(0);
  return work_for(request, target, first.id, first.default_schedule());
}

std::vector<Weights> usual_weights() {
  return {{kF32},
          {TENON_TYPE_F16},
          {TENON_TYPE_BF16},
          Weights::gguf(TENON_FORMAT_Q4_0),
          Weights::gguf(TENON_FORMAT_Q8_0),
          Weights::gguf(TENON_FORMAT_Q6_K),
          Weights::gguf(TENON_FORMAT_Q2_K)};
}

std::vector<Request> requests_of(const Layer& layer) {
  return {layer.queries_keys_values(), layer.attention(), layer.residual(layer.width),
          layer.gate_and_up(), layer.residual(layer.hidden)};
}

TEST(Plan, DecodesALayerInFiveKernels) {
  for (const Weights& weights : usual_weights()) {
    for (const Request& request : requests_of({weights})) {
      EXPECT_EQ(default_work(request).dispatches.size(), 1) << to_string(request);
    }
  }
}

TEST(Plan, DefaultSchedulesFitEveryTier) {
  for (const Tier tier : {kTuring, kAmpere, kHopper}) {
    for (const Symbol rows : {Symbol{1, 1, 1}, Symbol{2, 16, 1}, Symbol{17, 512, 1}}) {
      for (const Weights& weights : usual_weights()) {
        const Target target = Target(tier, 40);
        for (const Request& request : requests_of({weights, rows})) {
          for (const Candidate& each : candidates_for(request, target)) {
            EXPECT_NO_THROW(work_for(request, target, each.id, each.default_schedule()))
                << each.id << " on sm_" << +tier << "\n"
                << to_string(request);
          }
        }
      }
    }
  }
}

TEST(Plan, AnEstimateIsOfTheProductAndGrowsWithItsRows) {
  const auto estimate = [](int64_t rows) {
    const Request request =
        matmul_request(TENON_TYPE_BF16, {TENON_TYPE_BF16}, kF32, rows, 4096, 4096);
    return default_work(request).estimate({});
  };
  EXPECT_GT(estimate(1024).shared_bytes, 0);
  EXPECT_EQ(estimate(1024).cube_size % 32, 0);
  EXPECT_GT(estimate(2048).cube_count, estimate(128).cube_count);
}

TEST(Plan, RequestsThatDifferInSizeShareTheirSource) {
  const auto source = [](int64_t m, int64_t n, int64_t k) {
    return whole_source(default_work(matmul_request(kF32, {}, kF32, m, n, k)).dispatches.at(0));
  };
  EXPECT_EQ(source(100, 200, 48), source(37, 64, 200));
}

TEST(Plan, TakesFromTheSdkOnlyTheKernelFilesThatItLacks) {
  const Target target(kHopper, 132);
  EXPECT_NE(target.kernel_file("rope").find("run_unit"), std::string::npos);
  EXPECT_NE(target.kernel_file("rotation").find("sincospif"), std::string::npos);
  EXPECT_THROW(target.kernel_file("absent"), Error);
}

TEST(Plan, AnEstimateIsOfTheKernelThatTheseRowsLaunch) {
  const Work work = default_work(Layer{Weights::gguf(TENON_FORMAT_Q4_0), {2, 16, 1}}.gate_and_up());
  for (const int64_t rows : {2, 16}) {
    const Dispatch& launched = work.dispatches.at(rows <= 8 ? 1 : 2);
    EXPECT_EQ(work.estimate({&rows, 1}).shared_bytes, launched.shared_bytes);
    EXPECT_GT(work.estimate({&rows, 1}).cube_count, 0);
  }
}

// The SDK validates requests first, but it may know an op before this plugin has its kernel.
TEST(Plan, DeclinesAnOpThatItHasNoKernelFor) {
  Request request = Layer{}.embedding(1024);
  ASSERT_FALSE(candidates_for(request, Target(kHopper, 132)).empty());
  request.nodes.at(0).op = 9999;
  EXPECT_EQ(guard([&] { default_work(request); }, [](const char*) {}), TENON_DECLINED);
}

TEST(Packing, AddsAtMostThreePercentAndAPage) {
  for (const TenonFormat format :
       {TENON_FORMAT_Q4_0, TENON_FORMAT_Q8_0, TENON_FORMAT_Q4_K, TENON_FORMAT_Q6_K}) {
    for (const int64_t rows : {1, 9, 64, 1001}) {
      const Value value =
          matmul_request(kF32, Weights::gguf(format), kF32, 1, rows, 4096).values[2];
      EXPECT_EQ(value.layout != 0, rows >= 64);
      if (value.layout != 0) {
        EXPECT_LE((packed_bytes(value) - 4096) * 100, rows * plain_row_bytes(value).data * 103);
      }
    }
  }
}

TEST(Packing, DeclinesALayoutOfAnotherFormat) {
  Request request = matmul_request(kF32, Weights::gguf(TENON_FORMAT_Q4_0), kF32, 1, 64, 512);
  request.values[2].layout += 1;
  EXPECT_EQ(guard([&] { default_work(request); }, [](const char*) {}), TENON_DECLINED);
}

}  // namespace
}  // namespace tenon::cuda
