// Emitted programs compile for each tier, and keep their fences: hardware can hide a missing one.
#include <gtest/gtest.h>

#include "compile/compiler.hpp"
#include "tenon/sdk/program_builder.hpp"

namespace tenon::cuda {
namespace {

/// A program with each instruction that a device of the tier takes.
Dispatch everything(Tier tier) {
  ProgramBuilder k;
  const Memory x = k.buffer(0, TENON_TYPE_F16);
  const Memory y = k.buffer(1, TENON_TYPE_F32);
  const Memory counter = k.shared(TENON_TYPE_I32, 1);
  const Memory vector = k.local(TENON_TYPE_F32, 4);
  const Term sums = k.matrix({16, 8, tier == kTuring ? 8 : 16});
  const Term zero = k.integer(0);
  x.load_vector(k.unit() * 4, vector);
  k.multiply(sums, x.tile(zero, k.cube_size()), x.tile(k.cube(), k.cube_count()));
  k.store(sums, y.tile(zero, k.plane_width()));
  for (const TenonScope scope :
       {TENON_SCOPE_UNIT, TENON_SCOPE_PLANE, TENON_SCOPE_CUBE, TENON_SCOPE_DEVICE}) {
    k.sync(scope);
  }
  k.async_fence();
  vector.store(0, k.plane_sum(vector[1]) + k.plane_maximum(k.plane_shuffle(vector[2], zero)));
  const Term votes = k.plane_ballot(vector[3] > 0);
  k.each([&](Term i) {
    for (const TenonOpcode opcode :
         {TENON_IR_ATOMIC_ADD, TENON_IR_ATOMIC_MAXIMUM, TENON_IR_ATOMIC_EXCHANGE}) {
      k.when(
          votes > cast(counter.atomic(opcode, zero, k.unit()), TENON_TYPE_I64),
          [&] { y.store_vector(i * 4, vector); },
          [&] { k.loop(i, [&](Term j) { y.store(j, x[j]); }); });
    }
  });
  const Request request{
      .values = {Value::dense(TENON_TYPE_F16, {4096}), Value::dense(TENON_TYPE_F32, {4096})},
      .nodes = {{TENON_OP_PROGRAM, {0}, {1}, {{TENON_ATTRIBUTE_COUNT, {1024}}}, k.program()}}};
  validate(request);
  return work_for(request, Target(tier, 132), "program", {64, 2, 2}).dispatches.at(0);
}

TEST(Programs, CompileForEachTier) {
  std::optional<Compiler> compiler;
  try {
    compiler.emplace();
  } catch (const Error& missing) {
    GTEST_SKIP() << missing.what();
  }
  for (const Tier tier : {kTuring, kAmpere, kHopper}) {
    const std::string log = compiler->compile(everything(tier), Target(tier, 132)).log;
    EXPECT_EQ(log.find("warning"), std::string::npos) << log;
  }
}

TEST(Programs, KeepEachSyncInOrderAndFenceBothSidesOfTheDeviceScope) {
  const std::string source = whole_source(everything(kHopper));
  EXPECT_NE(source.find("tn_sync_plane(tn_width);\ntn_sync_cube(tn_width);\ntn_sync_device(tn_"
                        "width);\ntn_async_fence();\n"),
            std::string::npos);
  const auto body_of = [&](const std::string& function) {
    const size_t start = source.find("void " + function);
    return source.substr(start, source.find('}', start) - start);
  };
  const std::string device = body_of("tn_sync_device");
  EXPECT_LT(device.find("fence.acq_rel.gpu"), device.find("__syncthreads"));
  EXPECT_NE(device.find("fence.acq_rel.gpu", device.find("__syncthreads")), std::string::npos);
  EXPECT_NE(body_of("tn_sync_cube").find("__syncthreads"), std::string::npos);
  EXPECT_NE(body_of("tn_sync_plane").find("__syncwarp"), std::string::npos);
  EXPECT_NE(body_of("tn_async_fence").find("fence.proxy.async"), std::string::npos);
}

}  // namespace
}  // namespace tenon::cuda
