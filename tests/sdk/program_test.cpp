#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "tenon/sdk/emit_program.hpp"
#include "tenon/sdk/error.hpp"
#include "tenon/sdk/interpreter.hpp"
#include "tenon/sdk/program_builder.hpp"

namespace tenon::sdk {
namespace {

using Write = std::function<void(ProgramBuilder&, Memory x, Memory y)>;

Request request_of(const Write& write) {
  ProgramBuilder k;
  const Memory x = k.buffer(0, TENON_TYPE_F32);
  write(k, x, k.buffer(1, TENON_TYPE_F32));
  return {.values = std::vector(2, Value::dense(TENON_TYPE_F32, {64})),
          .nodes = {{TENON_OP_PROGRAM, {0}, {1}, {{TENON_ATTRIBUTE_COUNT, {64}}}, k.program()}}};
}

template <class Body>
std::string complaint(Body body) {
  std::string message;
  guard(body, [&](const char* cause) { message = cause; });
  return message;
}

std::string verdict(const Write& write) {
  return complaint([&] { validate(request_of(write)); });
}

TEST(Program, IsPrintedByItsBlocksAndCrossesTheAbi) {
  const Request request = request_of(
      [](ProgramBuilder& k, Memory x, Memory y) { k.each([&](Term i) { y.store(i, x[i]); }); });
  EXPECT_EQ(print_program(request.nodes[0].expression),
            "%0 = buffer.f32 #0\n%1 = buffer.f32 #1\n%2 = each.i64\n  %3 = load.f32 %0 %2\n  %4 = "
            "store %1 %2 %3\n%5 = end\n");
  EXPECT_TRUE(Request::from_abi(AbiRequest(request).get()) == request);
}

TEST(Program, TheVerifierNamesTheInstruction) {
  EXPECT_EQ(verdict([](ProgramBuilder& k, Memory x, Memory) {
              k.each([&](Term i) { x.store(i, x[i]); });
            }),
            "%4 = store %0 %2 %3: it writes a read-only buffer");
  EXPECT_EQ(
      verdict([](ProgramBuilder& k, Memory, Memory y) { k.each([&](Term i) { y.store(i, i); }); }),
      "%3 = store %1 %2 %2: its memory takes f32");
  EXPECT_EQ(verdict([](ProgramBuilder& k, Memory x, Memory) {
              Term inner;
              k.each([&](Term i) { inner = i; });
              x[inner];
            }),
            "%4 = load.f32 %0 %2: operand 1 is not in sight");
  EXPECT_EQ(
      verdict([](ProgramBuilder& k, Memory, Memory) { k.make(TENON_IR_EACH, TENON_TYPE_I64); }),
      "the block of %2 has no end");
}

TEST(Program, UnitsMeetOnlyWhereAllGoOneWay) {
  const auto diverges = [](const Write& write) {
    return verdict(write).ends_with("control flow that differs within the cube");
  };
  EXPECT_TRUE(diverges([](ProgramBuilder& k, Memory, Memory) {
    k.when(k.unit() < 3, [&] { k.sync(TENON_SCOPE_CUBE); });
  }));
  EXPECT_TRUE(diverges(
      [](ProgramBuilder& k, Memory x, Memory) { k.each([&](Term i) { k.plane_sum(x[i]); }); }));
  EXPECT_TRUE(diverges([](ProgramBuilder& k, Memory x, Memory) {
    k.when(x[k.unit()] > 0, [] {}, [&] { k.sync(TENON_SCOPE_PLANE); });
  }));
  EXPECT_TRUE(diverges([](ProgramBuilder& k, Memory, Memory) {
    k.loop(k.unit(), [&](Term) { k.sync(TENON_SCOPE_DEVICE); });
  }));
  EXPECT_EQ(verdict([](ProgramBuilder& k, Memory x, Memory) {
              k.loop(k.cube(),
                     [&](Term i) { k.when(x[i] > 0, [&] { k.sync(TENON_SCOPE_CUBE); }); });
              k.when(k.unit() < 3, [&] { k.async_fence(); });
            }),
            "");
}

TEST(Program, TheAnalysisGivesTheLeastAndTheGreatestScope) {
  using Scopes = std::pair<TenonScope, TenonScope>;
  ProgramBuilder k;
  k.async_fence();
  EXPECT_EQ(sync_scopes(k.instructions()), Scopes(TENON_SCOPE_UNIT, TENON_SCOPE_UNIT));
  for (const TenonScope scope : {TENON_SCOPE_CUBE, TENON_SCOPE_DEVICE, TENON_SCOPE_PLANE}) {
    k.sync(scope);
  }
  EXPECT_EQ(sync_scopes(k.instructions()), Scopes(TENON_SCOPE_PLANE, TENON_SCOPE_DEVICE));
}

TEST(Program, ASchedulesRulesAreNamedAndItCoversTheTail) {
  const Request request = request_of([](ProgramBuilder&, Memory, Memory) {});
  EXPECT_EQ(complaint([&] { emit_program(request, request.nodes[0], {100}, {}, {}); }),
            "the cube size is 100, and must be a power of two from 1 to 1024");
  EXPECT_NE(complaint([] { CubeSchedule{64, 3}.validate(); }), "");
  EXPECT_NE(complaint([] { CubeSchedule{64, 1, 8}.validate(); }), "");
  EXPECT_EQ((CubeSchedule{64, 2, 4}.cubes(513)), 2);
  EXPECT_EQ(CubeSchedule().cubes(0), 1);
}

TEST(Program, IsRefusedOnlyWithoutItsFeatures) {
  const Request product = request_of([](ProgramBuilder& k, Memory x, Memory) {
    const Term sums = k.matrix({8, 8, 8});
    const Term tile = x.tile(k.integer(0), k.integer(8));
    k.multiply(sums, tile, tile);
    k.plane_sum(x[0]);
  });
  validate(product);
  const TenonMatrixShape shape{sizeof shape, 8, 8, 8, TENON_TYPE_F32, TENON_TYPE_F32};
  TenonDeviceInfo device{};
  device.max_cube_size_x = device.max_units_per_cube = 256;
  device.max_plane_width = 32;
  device.shared_memory_bytes = 1024;
  const auto refusal = [&] {
    return complaint([&] { program_candidate(product.nodes[0], device); });
  };
  EXPECT_EQ(refusal(), "it needs cooperative_matrix, which the device lacks");
  device.features = TENON_FEATURE_COOPERATIVE_MATRIX;
  EXPECT_EQ(refusal(), "the device has no 8 by 8 by 8 product of f32");
  device.matrix_shapes = &shape;
  device.matrix_shape_count = 1;
  device.matrix_shape_stride = sizeof shape;
  const Candidate candidate = program_candidate(product.nodes[0], device);
  EXPECT_EQ(candidate.default_schedule(), (Schedule{64, 1, 1}));
  EXPECT_EQ(candidate.axes[0].values, (std::vector<int64_t>{32, 64, 128, 256}));
}

TEST(Program, ARayQueryValidatesWithNoDeviceAndNeedsItsFeature) {
  const auto query = [](int64_t length) -> Write {
    return [length](ProgramBuilder& k, Memory, Memory y) {
      const Term hit = k.ray_query(k.integer(0, TENON_TYPE_I64), k.local(TENON_TYPE_F32, length));
      y.store(0, cast(hit, TENON_TYPE_F32));
    };
  };
  EXPECT_EQ(verdict(query(kRayLength)), "");
  EXPECT_NE(verdict(query(kRayLength - 1)).find("ray_query"), std::string::npos);
  const Request request = request_of(query(kRayLength));
  TenonDeviceInfo device{};
  device.max_cube_size_x = device.max_units_per_cube = 256;
  const auto refusal = [&] {
    return complaint([&] { program_candidate(request.nodes[0], device); });
  };
  EXPECT_EQ(refusal(), "it needs ray_query, which the device lacks");
  device.features = TENON_FEATURE_RAY_QUERY;
  EXPECT_EQ(refusal(), "");
}

TEST(Program, LoweredPlanesGiveTheSameResultsWithNoPlaneOperation) {
  const Request request = request_of([](ProgramBuilder& k, Memory x, Memory y) {
    const Term own = x[k.unit()];
    const Term votes = cast(k.plane_ballot(own > 40) >> 8 & 255, TENON_TYPE_F32);
    y.store(k.unit(), k.plane_sum(own) + k.plane_maximum(own) * 3 +
                          k.plane_shuffle(own, k.unit() + 5) + votes);
  });
  Request lowered = request;
  Expression& code = lowered.nodes[0].expression;
  code = lower_planes(code, 64);
  validate(lowered);
  EXPECT_TRUE(std::ranges::none_of(code.instructions, is_plane_opcode, &Instruction::opcode));
  const auto results = [](const Request& program) {
    std::array<std::array<float, 64>, 2> data{};
    std::iota(data[0].begin(), data[0].end(), 1.0F);
    const std::array<Interpreter::Buffer, 2> buffers{
        {{reinterpret_cast<std::byte*>(&data[0]), 0, 64},
         {reinterpret_cast<std::byte*>(&data[1]), 0, 64}}};
    const Interpreter interpreter(program.nodes[0], {});
    std::vector<Scalar> workspace(interpreter.workspace_words());
    interpreter.run({buffers, {}}, 0, workspace.data());
    return data[1];
  };
  EXPECT_EQ(results(lowered), results(request));
  EXPECT_EQ(results(lowered)[0], 528 + 3 * 32 + 6);
}

TEST(Program, AGridPastOneAxisIsFoldedWithLittleToSpare) {
  const std::array<uint32_t, 3> limits{65535, 65535, 2};
  EXPECT_EQ(fold_grid(65535, limits), (std::array<int64_t, 3>{65535, 1, 1}));
  for (const int64_t cubes : {int64_t{65536}, int64_t{1'000'003}, int64_t{5'000'000'000}}) {
    const std::array<int64_t, 3> grid = fold_grid(cubes, limits);
    EXPECT_TRUE(std::ranges::equal(grid, limits, std::less_equal<int64_t>()));
    EXPECT_GE(grid[0] * grid[1] * grid[2], cubes);
    EXPECT_LE(grid[0] * grid[1] * grid[2], cubes + cubes / 1000);
  }
  EXPECT_NE(complaint([&] { fold_grid(int64_t{1} << 34, limits); }), "");
}

}  // namespace
}  // namespace tenon::sdk
