// The kernels of a large model's layer, as they are planned for each kind of GPU. No driver runs.
#include <gtest/gtest.h>

#include "compile/compiler.hpp"
#include "plan/shader.hpp"
#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::vulkan {
namespace {

constexpr TenonType kF32 = TENON_TYPE_F32;
constexpr TenonType kF16 = TENON_TYPE_F16;
constexpr int64_t kWidth = 4096;
constexpr int64_t kHead = 128;
constexpr int64_t kContext = 8192;

struct Kind {
  const char* name;
  int subgroup_size;
  uint64_t shared_bytes;
  uint32_t most_units;
  std::array<uint32_t, 3> matrix;  // zeros for none
};

void PrintTo(const Kind& kind, std::ostream* stream) { *stream << kind.name; }

constexpr std::array<Kind, 5> kKinds{{{"PlanesOf32", 32, 48 << 10, 1024, {16, 16, 16}},
                                      {"PlanesOf64", 64, 32 << 10, 1024, {16, 16, 16}},
                                      {"PlanesOf16", 16, 64 << 10, 1024, {8, 16, 16}},
                                      {"LargeCubesWithLittleMemory", 0, 16 << 10, 256, {}},
                                      {"LeastThatVulkanAllows", 0, 16 << 10, 128, {}}}};

Target target_of(const Kind& kind) {
  Target target;
  target.device.max_plane_width = target.subgroup_size = kind.subgroup_size;
  target.device.shared_memory_bytes = kind.shared_bytes;
  target.device.max_cube_size_x = target.device.max_units_per_cube = kind.most_units;
  target.device.compute_units = 64;
  target.flushes_subnormals = kind.subgroup_size == 32;
  if (const auto [m, n, k] = kind.matrix; m > 0) {
    target.device.features = TENON_FEATURE_COOPERATIVE_MATRIX | TENON_FEATURE_DEVICE_MEMORY_SCOPE;
    target.matrix_shapes = {{sizeof(TenonMatrixShape), m, n, k, kF16, kF32}};
    target.matrices = target.dot_products = true;
  }
  return target;
}

/// Builds requests over a range of rows. Operands are added before internal values.
struct Layer {
  explicit Layer(int64_t most_rows) {
    if (most_rows > 1) {
      request.symbols = {{2, most_rows}};
      rows = {1, 0};
    }
  }

  int32_t add(Value value) {
    request.values.push_back(std::move(value));
    return static_cast<int32_t>(request.values.size() - 1);
  }
  int32_t plain(TenonType type, std::vector<Dim> shape) {
    return add(Value::dense(type, std::move(shape)));
  }
  /// f16 for the format 0.
  int32_t weights(TenonFormat format, int64_t columns) {
    Value value = format == 0 ? Value::dense(kF16, {columns, kWidth})
                              : Value::dense(kF32, {columns, kWidth}, Scheme::gguf(format));
    value.role = TENON_ROLE_CONSTANT;
    value.layout = gpu::choose_split_layout(value).id;
    return add(value);
  }
  int32_t passed(int64_t columns) {
    Value value = Value::dense(kF32, {rows, columns});
    value.role = TENON_ROLE_INTERNAL;
    return add(value);
  }
  int32_t node(TenonOp op, std::vector<int32_t> inputs, int32_t output,
               std::map<TenonAttributeKey, Attribute> attributes = {}) {
    request.nodes.push_back({op, std::move(inputs), {output}, std::move(attributes)});
    return output;
  }

  Request request;
  Dim rows = 1;
};

/// Norm, three products, RoPE and both caches.
Request queries_keys_values(int64_t most_rows, TenonFormat format, TenonFormat for_values) {
  Layer l(most_rows);
  const int64_t cached = 8 * kHead;
  const int32_t x = l.plain(kF32, {l.rows, kWidth});
  const int32_t gain = l.plain(kF32, {kWidth});
  const std::array w{l.weights(format, kWidth), l.weights(format, cached),
                     l.weights(for_values, cached)};
  const int32_t positions = l.plain(TENON_TYPE_I32, {l.rows});
  const int32_t frequencies = l.plain(kF32, {kHead / 2});
  const std::array results{l.plain(kF32, {l.rows, kWidth}), l.plain(kF16, {kContext, cached}),
                           l.plain(kF16, {kContext, cached})};
  const int32_t left = l.node(TENON_OP_RMS_NORM, {x, gain}, l.passed(kWidth));
  const auto product = [&](size_t number, int64_t columns) {
    return l.node(TENON_OP_MATMUL, {left, w.at(number)}, l.passed(columns));
  };
  const auto rope = [&](int32_t from, int32_t to) {
    return l.node(TENON_OP_ROPE, {from, positions, frequencies}, to,
                  {{TENON_ATTRIBUTE_HEAD_SIZE, {kHead}}});
  };
  rope(product(0, kWidth), results[0]);
  const int32_t keys = product(1, cached);
  l.node(TENON_OP_SCATTER, {rope(keys, l.passed(cached)), positions}, results[1]);
  l.node(TENON_OP_SCATTER, {product(2, cached), positions}, results[2]);
  validate(l.request);
  return l.request;
}

Request attention(int64_t most_rows) {
  Layer l(most_rows);
  const std::vector<int32_t> inputs{
      l.plain(kF32, {1, l.rows, 32, kHead}), l.plain(kF16, {1, kContext, 8, kHead}),
      l.plain(kF16, {1, kContext, 8, kHead}), l.plain(TENON_TYPE_I32, {1})};
  l.node(TENON_OP_ATTENTION, inputs, l.plain(kF32, {1, l.rows, 32, kHead}),
         {{TENON_ATTRIBUTE_CAUSAL, {1}}, {TENON_ATTRIBUTE_SCALE, {.real = 0.125}}});
  validate(l.request);
  return l.request;
}

class Planned : public testing::TestWithParam<Kind> {
 protected:
  gpu::Work usual_work(const Request& request) const {
    const Candidate first = gpu::candidates_for(request, target).at(0);
    return gpu::work_for(request, target, first.id, first.default_schedule());
  }
  std::string kernels(const Request& request) const {
    std::string names;
    for (const gpu::Dispatch& dispatch : usual_work(request).dispatches) {
      names += text(names.empty() ? "" : " ", dispatch.name);
    }
    return names;
  }

  const Target target = target_of(GetParam());
};

TEST_P(Planned, AFusedProjectionOfOneRowIsOneDispatch) {
  EXPECT_EQ(kernels(queries_keys_values(1, 0, 0)), "matmul_few");
  EXPECT_EQ(kernels(queries_keys_values(1, TENON_FORMAT_Q4_K, TENON_FORMAT_Q6_K)), "matmul_few");
}

TEST_P(Planned, EachTierIsUsedWhereTheDeviceHasIt) {
  const Request one_row = queries_keys_values(1, TENON_FORMAT_Q4_0, TENON_FORMAT_Q4_0);
  EXPECT_EQ(gpu::candidates_for(one_row, target).at(0).id,
            target.dot_products ? "matmul_few_bytes" : "matmul_few");
  const std::string many = kernels(queries_keys_values(512, TENON_FORMAT_Q4_0, TENON_FORMAT_Q4_0));
  if (const TenonMatrixShape* shape = target.matrices ? target.matrix_shape() : nullptr) {
    EXPECT_EQ(many, int64_t{shape->m} * shape->k == int64_t{8} * target.subgroup_size
                        ? "halve_rows arrange_rows matmul_matrices"
                        : "halve_rows matmul_matrices");
  } else {
    EXPECT_EQ(many, "normalize matmul_tiled");
  }
  EXPECT_EQ(kernels(attention(512)), target.matrices ? "attention_matrices" : "attention_tiled");
  EXPECT_EQ(kernels(attention(1)), target.has(TENON_FEATURE_DEVICE_MEMORY_SCOPE)
                                       ? "attention_split"
                                       : "attention_split attention_split");
}

TEST_P(Planned, MatricesCompeteWithTheOtherKernelsAndLeadUnlessTheyAreSlow) {
  Target slow = target;
  slow.slow_matrices = true;
  const auto offered = [](const Request& request, const Target& device) {
    std::string ids;
    for (const Candidate& candidate : gpu::candidates_for(request, device)) {
      ids += text(ids.empty() ? "" : " ", candidate.id);
    }
    return ids;
  };
  for (const auto& [op, request] :
       {std::pair("matmul", queries_keys_values(512, 0, 0)), {"attention", attention(512)}}) {
    const std::string tiled = text(op, "_tiled");
    const std::string matrices = text(op, "_matrices");
    EXPECT_EQ(offered(request, target), target.matrices ? text(matrices, " ", tiled) : tiled);
    EXPECT_EQ(offered(request, slow), target.matrices ? text(tiled, " ", matrices) : tiled);
  }
}

TEST_P(Planned, ExactPrecisionRoundsNothing) {
  for (const auto& [rows, only] : {std::pair(1, "matmul_few"), {512, "matmul_tiled"}}) {
    Request request = queries_keys_values(rows, TENON_FORMAT_Q8_0, TENON_FORMAT_Q8_0);
    request.precision = TENON_PRECISION_EXACT;
    const std::vector<Candidate> candidates = gpu::candidates_for(request, target);
    ASSERT_EQ(candidates.size(), 1U);
    EXPECT_EQ(candidates[0].id, only);
  }
}

TEST_P(Planned, SchedulesShareTheirModule) {
  const Request request = queries_keys_values(1, TENON_FORMAT_Q4_0, TENON_FORMAT_Q4_0);
  const Candidate first = gpu::candidates_for(request, target).at(0);
  Schedule other = first.default_schedule();
  other[1] = first.axes[1].values.front();
  const Shader usual(usual_work(request).dispatches.at(0), target);
  const Shader tuned(gpu::work_for(request, target, first.id, other).dispatches.at(0), target);
  EXPECT_NE(usual.constants, tuned.constants);
  EXPECT_TRUE(usual.source == tuned.source);
}

TEST_P(Planned, EveryDefaultScheduleFitsAndCompiles) {
  std::optional<Compiler> compiler;
  try {
    compiler.emplace();
  } catch (const Error& missing) {
    GTEST_SKIP() << missing.what();
  }
  if (target.matrices && !compiler->knows("GL_KHR_cooperative_matrix")) {
    GTEST_SKIP() << "this shaderc is too old for cooperative matrices";
  }
  for (const int64_t rows : {1, 16, 512}) {
    for (const Request& request : {queries_keys_values(rows, TENON_FORMAT_Q4_K, TENON_FORMAT_Q6_K),
                                   queries_keys_values(rows, 0, 0), attention(rows)}) {
      for (const Candidate& candidate : gpu::candidates_for(request, target)) {
        const gpu::Work work =
            gpu::work_for(request, target, candidate.id, candidate.default_schedule());
        for (const gpu::Dispatch& dispatch : work.dispatches) {
          const Spirv module =
              compiler->compile(dispatch.name, Shader(dispatch, target).whole_source());
          EXPECT_FALSE(module.empty());
          // A device need not have arithmetic in narrow types.
          EXPECT_FALSE(declares(module, Capability::Int8)) << dispatch.name;
          EXPECT_FALSE(declares(module, Capability::Int16)) << dispatch.name;
          EXPECT_TRUE(target.matrices || !declares(module, Capability::Float16)) << dispatch.name;
        }
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Planned, testing::ValuesIn(kKinds),
                         testing::PrintToStringParamName());

TEST(Compiler, AFailureCarriesTheLog) {
  try {
    Compiler().compile("broken", "#version 460\nvoid main() { missing_name = 1; }\n");
    FAIL() << "it compiled";
  } catch (const Error& error) {
    if (error.status() == TENON_UNAVAILABLE) {
      GTEST_SKIP() << error.what();
    }
    EXPECT_EQ(error.status(), TENON_COMPILE_FAILED);
    EXPECT_NE(std::string(error.what()).find("missing_name"), std::string::npos) << error.what();
  }
}

}  // namespace
}  // namespace tenon::vulkan
