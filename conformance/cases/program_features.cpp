// PROGRAM: each feature that a device may claim, its own language, and its grid's limit.
#include <gtest/gtest.h>

#include <cstring>

#include "cases/programs.hpp"
#include "harness/bound.hpp"
#include "harness/content.hpp"
#include "harness/trial.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::conformance {
namespace {

/// Counts, the largest value, and a sum of what each exchange took out, for each of 7 bins.
void atomics(Problem& p) {
  p.input(kI32, {20011}, integers(0, 1000));
  p.input(kI32, {3, 7}, constant(0));
  const auto write = [](ProgramBuilder& k, const Buffers& b) {
    const Memory cell = k.shared(kI32, 1);
    k.when(equal(k.unit(), 0), [&] { cell.store(0, k.integer(0)); });
    k.sync(TENON_SCOPE_CUBE);
    k.each([&](Term i) {
      const Term x = b[0][i];
      b[1].atomic(TENON_IR_ATOMIC_ADD, x % 7, k.integer(1));
      b[1].atomic(TENON_IR_ATOMIC_MAXIMUM, x % 7 + 7, x);
      b[1].atomic(TENON_IR_ATOMIC_ADD, k.integer(14),
                  cell.atomic(TENON_IR_ATOMIC_EXCHANGE, k.integer(0), x));
    });
    k.sync(TENON_SCOPE_CUBE);
    k.when(equal(k.unit(), 0), [&] { b[1].atomic(TENON_IR_ATOMIC_ADD, k.integer(14), cell[0]); });
  };
  program(p, 1, {20011}, write, [](std::span<Elements*> all) {
    Elements& bins = *all[1];
    for (const Number& x : *all[0]) {
      bins[x.integer % 7].integer += 1;
      bins[x.integer % 7 + 7].integer = std::max(bins[x.integer % 7 + 7].integer, x.integer);
      bins[14].integer += x.integer;
    }
  });
}

/// Each cube publishes its elements, and the last to arrive sums them all. No cube waits for
/// another.
void last_cube_sums(Problem& p, int64_t cubes) {
  constexpr int64_t kCube = 64;
  const sdk::Dim count = p.symbol({1, cubes * kCube}, std::vector<int64_t>(8, cubes * kCube));
  p.input(kI32, {count}, integers(1, 1000));
  p.output(kI32, {count});
  p.input(kI32, {1}, constant(0));
  p.output(kI32, {kCube});
  const auto write = [](ProgramBuilder& k, const Buffers& b) {
    const Memory is_last = k.shared(kBool, 1);
    const Memory sum = k.local(kI32);
    b[1].store(global_unit(k), b[0][global_unit(k)]);
    k.sync(TENON_SCOPE_DEVICE);
    k.when(equal(k.unit(), 0), [&] {
      const Term arrived = b[2].atomic(TENON_IR_ATOMIC_ADD, k.integer(0), k.integer(1));
      is_last.store(0, equal(cast(arrived, kI64), k.cube_count() - 1));
    });
    k.sync(TENON_SCOPE_DEVICE);
    k.when(is_last[0], [&] {
      k.loop(k.cube_count(),
             [&](Term cube) { sum.store(0, sum[0] + b[1][cube * kCube + cast(k.unit(), kI64)]); });
      b[3].store(k.unit(), sum[0]);
    });
  };
  program(p, 1, {count, {kCube, 1, 1}, true}, write, [=](std::span<Elements*> all) {
    *all[1] = *all[0];
    *all[2] = {Number::whole(cubes)};
    std::ranges::fill(*all[3], Number{});
    for (size_t i = 0; i < all[0]->size(); ++i) {
      (*all[3])[i % kCube].integer += (*all[0])[i].integer;
    }
  });
}

/// Each of two cubes of one plane multiplies its rows by all of the right side, in three steps.
void cooperative_product(Problem& p, const TenonMatrixShape& shape, int64_t plane) {
  const int64_t m = shape.m;
  const int64_t n = shape.n;
  const int64_t depth = int64_t{3} * shape.k;
  p.input(shape.factor_type, {2 * m, depth}, integers(-8, 8));
  p.input(shape.factor_type, {n, depth}, integers(-8, 8));
  p.output(kF32, {2 * m, n});
  const auto write = [=](ProgramBuilder& k, const Buffers& b) {
    const auto wide = [&](int64_t value) { return k.integer(value, kI64); };
    const Term sums = k.matrix({m, n, shape.k});
    k.loop(wide(0), wide(depth), wide(shape.k), [&](Term column) {
      k.multiply(sums, b[0].tile(k.cube() * wide(m * depth) + column, wide(depth)),
                 b[1].tile(column, wide(depth)));
    });
    k.store(sums, b[2].tile(k.cube() * wide(m * n), wide(n)));
  };
  program(p, 2, {2 * plane, {plane, 1, 1}}, write, each_element([=](auto all, int64_t i) {
            double sum = 0;
            for (int64_t j = 0; j < depth; ++j) {
              sum += (*all[0])[i / n * depth + j].value * (*all[1])[i % n * depth + j].value;
            }
            return Number{sum};
          }));
}

/// The problems of a feature must pass where it is claimed, and be declined where it is not.
void add_feature_case(Catalog& catalog, const std::string& name, uint64_t feature,
                      const std::function<std::vector<Problem>(const TenonDeviceInfo&)>& problems) {
  catalog.add(Profile::Optional, "features/" + name, [=](const Session& session) {
    const bool claimed = (session.info.features & feature) == feature;
    for (const Problem& problem : problems(session.info)) {
      try {
        run_problem(session, problem, 1);
        EXPECT_TRUE(claimed) << "the plugin accepted a program that needs what its device lacks";
      } catch (const Unsupported& declined) {
        EXPECT_FALSE(claimed) << "the device claims this feature, but " << declined.what();
      }
    }
  });
}

template <class Build, class... Arguments>
Problem built(Build build, Arguments... arguments) {
  Problem problem;
  build(problem, arguments...);
  return problem;
}

/// Rays go down the z axis. Triangle t lies at z = -(t + 1), and covers x + y <= t + 1 for
/// x, y >= 0. Ray i starts at x = y = i / 4 + 1 / 8, so that the first that it meets is i / 2.
void ray_queries(const Session& session) {
  constexpr int64_t kTriangles = 20;
  constexpr int64_t kRays = 50;
  constexpr float kReach = 100;
  Problem p;
  p.input(kI64, {1});
  p.output(kF32, {kRays, 2});
  const auto write = [&](ProgramBuilder& k, const Buffers& b) {
    const Memory ray = k.local(kF32, sdk::kRayLength);
    k.each([&](Term i) {
      ray.store(0, cast(i, kF32) / 4 + 0.125);
      ray.store(1, ray[0]);
      ray.store(5, k.real(-2));
      ray.store(7, k.real(kReach));
      b[1].store(i * 2, cast(k.ray_query(b[0][0], ray), kF32));
      b[1].store(i * 2 + 1, ray[7]);
    });
  };
  program(p, 1, {kRays}, write, {});
  p.finish();
  if ((session.info.features & TENON_FEATURE_RAY_QUERY) == 0) {
    EXPECT_THROW(session.propose(sdk::AbiRequest(p.request).get()), Unsupported)
        << "the plugin accepted a ray query, which its device lacks";
    return;
  }
  const auto* scenes =
      session.find_extension<TenonSceneExtension>(TENON_SCENE_EXTENSION, TENON_SCENE_VERSION);
  ASSERT_NE(scenes, nullptr) << "the device claims ray queries, and builds no scenes";
  std::vector<float> corners;
  for (int64_t t = 0; t < kTriangles; ++t) {
    const auto size = static_cast<float>(t + 1);
    corners.insert(corners.end(), {0, 0, -size, size, 0, -size, 0, size, -size});
  }
  TenonScene* made = nullptr;
  int64_t address = 0;
  check(scenes->create(session.queue.get(), {upload(session, corners).get(), 0}, kTriangles, &made,
                       &address),
        "create");
  const Owned<TenonScene> scene(made, scenes->release);
  const auto handle = upload<int64_t>(session, {address});
  std::array<std::array<float, 2>, kRays> hits{};
  const auto target = session.allocate(sizeof(hits));
  launch_once(session, p.request, {{handle.get(), 0}, {target.get(), 0}});
  std::memcpy(hits.data(), session.download(target.get(), sizeof(hits)).data(), sizeof(hits));
  for (int64_t i = 0; i < kRays; ++i) {
    const int64_t first = i / 2 < kTriangles ? i / 2 : -1;
    EXPECT_EQ(hits[i][0], first) << "the triangle of ray " << i;
    EXPECT_NEAR(hits[i][1], first < 0 ? kReach : static_cast<float>(first + 1) / 2, 1e-4)
        << "the distance of ray " << i;
  }
}

/// y[i] = 2 x[i] + 1000 cube_count + symbol0, with cubes of 64.
Problem native_problem(const std::string& language, uint64_t features) {
  const std::map<std::string, std::string> units{{"cuda", "threadIdx.x"},
                                                 {"hip", "threadIdx.x"},
                                                 {"opencl", "get_local_id(0)"},
                                                 {"glsl", "gl_LocalInvocationID.x"}};
  const auto element = [&](int number) {
    return language == "glsl" ? text("tn_place_int(operand", number, ").values[int(i)]")
                              : text("operand", number, "[i]");
  };
  Problem p;
  const sdk::Dim count = p.symbol({1, 500}, {130, 7});
  p.input(kI32, {count}, integers(-50, 50));
  p.output(kI32, {count});
  program(
      p, 1, {count, {64, 1, 1}}, [](ProgramBuilder&, const Buffers&) {},
      each_element([](auto all, int64_t i) {
        const int64_t size = std::ssize(*all[0]);
        return Number::whole(2 * std::llrint((*all[0])[i].value) + 1000 * sdk::divide_up(size, 64) +
                             size);
      }));
  sdk::Node& node = p.request.nodes[0];
  node.expression.instructions = {
      {.opcode = TENON_IR_NATIVE, .immediate = static_cast<int64_t>(features)}};
  node.source = std::make_shared<sdk::NativeSource>(sdk::NativeSource{
      language, "#define TWICE(x) (2 * (x))",
      text("const TN_I64 i = cube * 64 + TN_CAST(int, ",
           units.contains(language) ? units.at(language) : "0", ");\nif (i < count) ", element(1),
           " = TWICE(", element(0), ") + TN_CAST(int, 1000 * cube_count + symbol0);")});
  return p;
}

void own_language(const Session& session) {
  EXPECT_THROW(run_problem(session, native_problem("no such language", 0), 1), Unsupported);
  const std::string language = session.info.language != nullptr ? session.info.language : "";
  if (language != "cuda" && language != "hip" && language != "opencl" && language != "glsl") {
    return;
  }
  EXPECT_NO_THROW(run_problem(session, native_problem(language, session.info.features), 1));
  EXPECT_THROW(run_problem(session, native_problem(language, ~session.info.features), 1),
               Unsupported)
      << "the plugin accepted a kernel that needs what its device lacks";
}

/// Only a kernel in the device's own language sees an address.
void aligned_addresses(const Session& session) {
  constexpr int kInputs = 6;
  const std::string language = session.info.language != nullptr ? session.info.language : "";
  if (language != "cuda" && language != "hip" && language != "opencl" && language != "glsl") {
    throw Unsupported("the suite cannot write a kernel in the device's language");
  }
  Problem p;
  std::string bits = "0";
  for (int i = 0; i < kInputs; ++i) {
    p.input(kI32, {int64_t{5} << (2 * i)}, constant(0));
    bits += text(" | TN_CAST(int, TN_CAST(TN_U64, operand", i, "))");
  }
  p.output(kI32, {1});
  program(
      p, kInputs, {1, {1, 1, 1}}, [](ProgramBuilder&, const Buffers&) {},
      each_element([](auto, int64_t) { return Number::whole(0); }));
  const std::string result = language == "glsl" ? text("tn_place_int(operand", kInputs, ").values")
                                                : text("operand", kInputs);
  sdk::Node& node = p.request.nodes[0];
  node.expression.instructions = {{.opcode = TENON_IR_NATIVE}};
  node.source = std::make_shared<sdk::NativeSource>(
      sdk::NativeSource{language, "", text(result, "[0] = (", bits, ") & 255;")});
  run_problem(session, p, 1);
}

/// The cubes around the end of the grid's first axis count their own visits.
void folds_the_grid(const Session& session) {
  const int64_t limit = session.info.max_cubes[0];
  if (limit > (1 << 24) && session.info.device_class >= TENON_CLASS_CPU) {
    throw Unsupported("a processor would take too long to fill this grid");
  }
  Problem p;
  p.input(kI32, {16}, constant(0));
  program(
      p, 0, {limit + 5, {1, 1, 1}},
      [&](ProgramBuilder& k, const Buffers& b) {
        const Term place = k.cube() - k.integer(limit - 5, kI64);
        k.when(place >= 0, [&] { b[0].store(place, b[0][place] + 1); });
      },
      each_element([](auto, int64_t i) { return Number::whole(i < 10 ? 1 : 0); }));
  run_problem(session, p, 1);
}

}  // namespace

void add_feature_cases(Catalog& catalog) {
  catalog.add(Profile::Optional, "features/ray_query", ray_queries);
  catalog.add(Profile::Optional, "features/own_language", own_language);
  catalog.add(Profile::Optional, "features/aligned_addresses", aligned_addresses);
  catalog.add(Profile::Optional, "program/grid/past_the_limit", folds_the_grid);
  add_feature_case(catalog, "atomics", TENON_FEATURE_ATOMICS,
                   [](const TenonDeviceInfo&) { return std::vector{built(atomics)}; });
  add_feature_case(catalog, "device_memory_scope", TENON_FEATURE_DEVICE_MEMORY_SCOPE,
                   [](const TenonDeviceInfo&) {
                     return std::vector{built(last_cube_sums, 3), built(last_cube_sums, 1200)};
                   });
  add_feature_case(
      catalog, "cooperative_matrix", TENON_FEATURE_COOPERATIVE_MATRIX,
      [](const TenonDeviceInfo& info) {
        std::vector<TenonMatrixShape> shapes =
            sdk::read_sized(info.matrix_shapes, info.matrix_shape_count, info.matrix_shape_stride);
        shapes.resize(std::max<size_t>(shapes.size(), 1),
                      {sizeof(TenonMatrixShape), 16, 16, 16, kF16, kF32});
        std::vector<Problem> problems;
        for (const TenonMatrixShape& shape : shapes) {
          problems.push_back(built(cooperative_product, shape, std::max(info.max_plane_width, 1U)));
        }
        return problems;
      });
}

}  // namespace tenon::conformance
