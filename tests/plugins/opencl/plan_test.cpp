// What the plugin plans for a GPU, which needs no driver.
#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

#include "layer.hpp"
#include "plan/target.hpp"
#include "tenon/sdk/formats/gguf.hpp"
#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::opencl {
namespace {

using Names = std::vector<std::string>;

constexpr Symbol kPrompt{17, 512, 1};

Value gguf(TenonFormat format) { return {.scheme = Scheme::gguf(format)}; }

Names kernels_of(const Request& request, const Tier& tier) {
  Names names;
  for (const Dispatch& dispatch : default_work(request, large_gpu(tier)).dispatches) {
    names.push_back(dispatch.name);
  }
  return names;
}

std::string source_of(const Request& request, const Tier& tier = kPtxTier) {
  return whole_source(default_work(request, large_gpu(tier)).dispatches.back());
}

bool holds(const std::string& source, std::string_view part) {
  return source.find(part) != std::string::npos;
}

TEST(OpenClPlan, AFusedFormOfOneRowIsOneDispatchWithNoScratch) {
  for (const Tier& tier : {Tier{}, kPtxTier}) {
    for (const Layer& layer : {Layer{gguf(TENON_FORMAT_Q4_0)}, Layer{gguf(TENON_FORMAT_Q2_K)},
                               Layer{{TENON_TYPE_F16}}}) {
      for (const Request& request :
           {layer.queries_keys_values(), layer.gate_and_up(), layer.down()}) {
        EXPECT_EQ(kernels_of(request, tier), Names{"matmul_few"});
        EXPECT_EQ(default_work(request, large_gpu(tier)).scratch_bytes, 0);
      }
    }
  }
}

TEST(OpenClPlan, CubesDoNotComputeANormWhoseInputAnOutputOverwrites) {
  Request request = Layer{{}, {1, 1, 1}, 4096, 4096}.gate_and_up();
  request.values[request.nodes.back().outputs[0]].alias = request.nodes[0].inputs[0];
  EXPECT_EQ(kernels_of(request, {}), (Names{"normalize", "matmul_few"}));
}

TEST(OpenClPlan, AProductThatOverwritesItsWeightsIsDeclined) {
  Request request{.values = std::vector(3, Value::dense(TENON_TYPE_F32, {64, 64})),
                  .nodes = {{TENON_OP_MATMUL, {0, 1}, {2}}}};
  request.values[2].alias = 0;
  EXPECT_EQ(kernels_of(request, {}), (Names{"elements", "matmul_tiled"}));
  request.values[2].alias = 1;
  EXPECT_THROW(kernels_of(request, {}), Error);
}

TEST(OpenClPlan, OnlyWhatMayBeRoundedTakesTensorCoresOrByteProducts) {
  const Names matrices{"narrow_rows", "matmul_matrix"};
  const Names tiles{"normalize", "matmul_tiled"};
  Request prompt = Layer{gguf(TENON_FORMAT_Q4_K), kPrompt}.gate_and_up();
  Request step = Layer{gguf(TENON_FORMAT_Q4_K)}.gate_and_up();
  EXPECT_EQ(kernels_of(prompt, kPtxTier), matrices);
  EXPECT_EQ(kernels_of(prompt, {}), tiles);
  EXPECT_EQ(kernels_of(Layer{{}, kPrompt}.gate_and_up(), kPtxTier), tiles);
  EXPECT_TRUE(holds(source_of(step), "#define BYTE_PRODUCTS 1"));
  prompt.precision = step.precision = TENON_PRECISION_EXACT;
  EXPECT_EQ(kernels_of(prompt, kPtxTier), tiles);
  EXPECT_TRUE(holds(source_of(step), "#define BYTE_PRODUCTS 0"));
}

TEST(OpenClPlan, KnownFormatsNeedNoDecoder) {
  for (const Value& weights :
       {Value{.scheme = Scheme::scaled(TENON_TYPE_I8, true, 4096, TENON_TYPE_F32)},
        Value{.scheme = Scheme::scaled(TENON_TYPE_F8_E4M3, true, 4096, TENON_TYPE_F32)},
        Value{.scheme = Scheme::scaled(TENON_TYPE_F4_E2M1, true, 16, TENON_TYPE_F8_E4M3,
                                       TENON_TYPE_F32)}}) {
    EXPECT_FALSE(holds(source_of(Layer{weights}.gate_and_up()), "decode_v"))
        << weights.scheme->name();
  }
  for (const sdk::Format& format : sdk::kGgufFormats) {
    EXPECT_FALSE(holds(source_of(Layer{gguf(format.id)}.gate_and_up()), "decode_v")) << format.name;
  }
  Value future = gguf(TENON_FORMAT_Q3_K);
  future.scheme->format = 1000;
  EXPECT_TRUE(holds(source_of(Layer{future}.gate_and_up()), "decode_v"));
}

TEST(OpenClPlan, RequestsThatDifferInSizeShareTheirSource) {
  const Value weights = gguf(TENON_FORMAT_Q4_0);
  EXPECT_EQ(source_of(Layer{weights}.gate_and_up()),
            source_of(Layer{weights, {1, 1, 1}, 3072, 12288}.gate_and_up()));
  // Rows of over 4,096 take longer slabs.
  EXPECT_EQ(source_of(Layer{weights, {1, 1, 1}, 8192, 28672}.gate_and_up()),
            source_of(Layer{weights, {1, 1, 1}, 5120, 13824}.gate_and_up()));
}

TEST(OpenClPlan, IndicesAreWideOnlyWhereTheyMustBe) {
  EXPECT_TRUE(holds(source_of(Layer{}.down()), "#define tn_index int"));
  EXPECT_TRUE(
      holds(source_of(Layer{{}, {1, 1, 1}, 1 << 16, 1 << 16}.down()), "#define tn_index tn_long"));
}

TEST(OpenClPlan, DecodingSplitsItsKeysOverTheDevice) {
  const std::array<int64_t, 1> rows{1};
  const Work work = default_work(Layer{}.attention(), large_gpu({}));
  EXPECT_EQ(kernels_of(Layer{}.attention(), {}), (Names{"attention_split", "attention_merge"}));
  EXPECT_GE(work.estimate(rows).cube_count, 132);
  EXPECT_EQ(kernels_of(Layer{{}, kPrompt}.attention(), {}), Names{"attention_tiled"});
}

TEST(OpenClPlan, EachAxisOfALargeRequestChangesItsKernel) {
  const OpenClTarget target = large_gpu(kPtxTier);
  const Value weights = gguf(TENON_FORMAT_Q4_0);
  const Request quantizing{.values = {Value::dense(TENON_TYPE_F32, {1024, 1024}),
                                      Value::dense(TENON_TYPE_F32, {1024, 1024}, weights.scheme)},
                           .nodes = {{TENON_OP_QUANTIZE, {0}, {1}}}};
  for (const Request& request : {Layer{weights}.gate_and_up(), Layer{weights, kPrompt}.down(),
                                 Layer{{}, kPrompt}.down(), quantizing}) {
    const Candidate first = candidates_for(request, target).at(0);
    ASSERT_FALSE(first.axes.empty());
    for (size_t axis = 0; axis < first.axes.size(); ++axis) {
      std::set<std::string> sources;
      for (const int64_t value : first.axes[axis].values) {
        Schedule schedule = first.default_schedule();
        schedule[axis] = value;
        std::string all;
        for (const Dispatch& each : work_for(request, target, first.id, schedule).dispatches) {
          all += whole_source(each);
        }
        sources.insert(all);
      }
      EXPECT_GT(sources.size(), 1U) << first.id << " " << first.axes[axis].name;
      EXPECT_EQ(sources.size(), first.axes[axis].values.size());
    }
  }
}

TEST(OpenClPlan, DefaultsFitTheLeastDeviceThatIsAccepted) {
  for (const Tier& tier : {Tier{}, kPtxTier}) {
    OpenClTarget target = large_gpu(tier);
    target.device.shared_memory_bytes = 32 << 10;
    for (const uint32_t units : {32, 64, 128, 256}) {
      target.device.max_cube_size_x = target.device.max_units_per_cube = units;
      for (const Symbol rows : {Symbol{1, 1, 1}, Symbol{2, 16, 1}, kPrompt}) {
        const Layer layer{gguf(TENON_FORMAT_Q6_K), rows};
        for (const Request& request : {layer.queries_keys_values(), layer.attention()}) {
          for (const Candidate& candidate : candidates_for(request, target)) {
            for (const Dispatch& dispatch :
                 work_for(request, target, candidate.id, candidate.default_schedule()).dispatches) {
              EXPECT_LE(parameter_bytes(dispatch), 1024U);
            }
          }
        }
      }
    }
  }
}

TEST(SplitLayout, PutsAllCodesBeforeAllScales) {
  Value value = Value::dense(TENON_TYPE_F32, {2, 32}, Scheme::gguf(TENON_FORMAT_Q4_0));
  const Layout layout = choose_split_layout(value);
  ASSERT_EQ(layout.bytes, 36U);
  value.layout = layout.id;
  std::array<uint8_t, 36> plain{};
  std::iota(plain.begin(), plain.end(), 0);
  const std::vector<std::byte> split = split_blocks(value, std::as_bytes(std::span(plain)).data());
  EXPECT_EQ(std::memcmp(&split[0], &plain[2], 16), 0);
  EXPECT_EQ(std::memcmp(&split[16], &plain[20], 16), 0);
  EXPECT_EQ(std::memcmp(&split[32], &plain[0], 2), 0);
  EXPECT_EQ(std::memcmp(&split[34], &plain[18], 2), 0);
}

}  // namespace
}  // namespace tenon::opencl
