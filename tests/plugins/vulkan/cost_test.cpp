// The estimate that cuts work into submissions must not fall short of what a kernel does.
#include "plan/cost.hpp"

#include <gtest/gtest.h>

#include "tenon/sdk/program_builder.hpp"

namespace tenon::vulkan {
namespace {

constexpr int64_t kElements = 1 << 16;

double work_of_default(const Request& request, SymbolValues symbols = {}) {
  Target target;
  target.device.shared_memory_bytes = 32 << 10;
  target.device.max_cube_size_x = target.device.max_units_per_cube = 1024;
  target.device.compute_units = 8;
  std::ranges::fill(target.device.max_cubes, 65535);
  validate(request);
  const Candidate first = gpu::candidates_for(request, target).at(0);
  const gpu::Work work = gpu::work_for(request, target, first.id, first.default_schedule());
  return work_of(request, work.dispatches.back(), symbols);
}

using Loops = std::function<void(ProgramBuilder&, Term, Term, const ProgramBuilder::Body&)>;

/// For each element of a program, in which `loops` gets its index and its value. The symbol 0 is
/// 50,000.
double work_of_loops(const Loops& loops) {
  ProgramBuilder k;
  const Memory data = k.buffer(0, TENON_TYPE_I64);
  k.each([&](Term i) { loops(k, i, data[i], [&](Term turn) { data.store(i, data[i] + turn); }); });
  Request request;
  request.symbols = {{1, 1 << 30}};
  request.values = {Value::dense(TENON_TYPE_I64, {kElements})};
  request.nodes = {{TENON_OP_PROGRAM, {}, {0}, {{TENON_ATTRIBUTE_COUNT, {kElements}}}}};
  request.nodes[0].expression = k.program();
  return work_of_default(request, std::array<int64_t, 1>{50'000}) / kElements;
}

TEST(Cost, AProgramsLoopsAreCounted) {
  const double turn = work_of_loops([](auto&, Term i, Term, auto body) { body(i); });
  const auto expect_turns = [&](double turns, const Loops& loops) {
    EXPECT_GT(work_of_loops(loops), turns * turn / 4) << turns;
    EXPECT_LT(work_of_loops(loops), turns * turn * 4) << turns;
  };
  expect_turns(50'000, [](auto& k, Term, Term, auto body) { k.loop(k.symbol(0), body); });
  expect_turns(kElements, [](auto& k, Term i, Term, auto body) { k.loop(i, body); });
  expect_turns(100, [](auto& k, Term i, Term, auto body) {
    k.loop(i * 400, i * 400 + 400, i.constant(4), body);
  });
  expect_turns(1e6, [](auto& k, Term i, Term, auto body) {
    k.loop(i.constant(1000), [&](Term) { k.loop(i.constant(1000), body); });
  });
  expect_turns(1000, [](auto& k, Term, Term loaded, auto body) { k.loop(loaded, body); });
}

TEST(Cost, ALongMapCountsItsInstructions) {
  ExpressionBuilder b;
  Term x = b.input(0);
  for (int i = 0; i < 500; ++i) {
    x = apply(TENON_IR_SIN, x);
  }
  Request request;
  request.values.assign(2, Value::dense(TENON_TYPE_F32, {kElements}));
  request.nodes = {{TENON_OP_MAP, {0}, {1}}};
  request.nodes[0].expression = b.finish({x});
  EXPECT_GT(work_of_default(request), 500.0 * 30 * kElements);
}

TEST(Cost, OnlyTheChosenRowsOfATableCount) {
  const auto of_table = [](TenonOp op, int64_t rows) {
    Request request;
    request.values = {Value::dense(TENON_TYPE_F32, {rows, 4096}), Value::dense(TENON_TYPE_I32, {1}),
                      Value::dense(TENON_TYPE_F32, {1, 4096})};
    request.nodes = {op == TENON_OP_GATHER ? Node{op, {0, 1}, {2}} : Node{op, {2, 1}, {0}}};
    return work_of_default(request);
  };
  for (const TenonOp op : {TENON_OP_GATHER, TENON_OP_SCATTER}) {
    EXPECT_EQ(of_table(op, 100'000), of_table(op, 2));
  }
}

TEST(Cost, WeightsThatNeedTheirDecoderCostMore) {
  const auto of_scheme = [](const Scheme& scheme) {
    Request request;
    request.values = {Value::dense(TENON_TYPE_F32, {16, 4096}),
                      Value::dense(TENON_TYPE_F32, {4096, 4096}, scheme),
                      Value::dense(TENON_TYPE_F32, {16, 4096})};
    request.nodes = {{TENON_OP_MATMUL, {0, 1}, {2}}};
    return work_of_default(request);
  };
  Scheme future = Scheme::gguf(TENON_FORMAT_Q5_K);
  future.format = 1000;
  EXPECT_GT(of_scheme(future), 4 * of_scheme(Scheme::gguf(TENON_FORMAT_Q5_K)));
}

}  // namespace
}  // namespace tenon::vulkan
