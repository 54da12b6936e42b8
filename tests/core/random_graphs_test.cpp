// Fused and unfused agree on random graphs, through both front doors.
#include <functional>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

/// Adds values of [6, 6] that share inputs and views at random, and passes some to `keep`. With a
/// state, they also write it.
void random_ops(unsigned seed, const std::function<Value(const Shape&, const Floats&)>& leaf,
                const Value& state, const std::function<void(const Value&)>& keep) {
  std::mt19937 random(seed);
  std::vector<Value> values{leaf({6, 6}, noise(36, seed)), leaf({6, 6}, noise(36, seed + 1))};
  values.push_back(state ? state : values[0]);
  const auto any = [&] {
    return values[values.size() - 1 -
                  random() % std::min<size_t>(values.size(), random() % 2 == 0 ? 3 : 99)];
  };
  const Value rows = cast(leaf({6}, {3, 1, 9, 0, 5, 2}), kI32);
  const auto next = [&](const Value& a, const Value& b) {
    switch (random() % 20) {
      case 0:
        return a + b;
      case 1:
        return tanh(a) * b;
      case 2:
        return transpose(sin(a));
      case 3:
        return a - slice(cos(b), static_cast<int>(random() % 2), 2, 1);
      case 4:
        return reshape(sin(reshape(a, {4, 9})), {6, 6});
      case 5:
      case 6:
        return matmul(a, b) * 0.25;
      case 7:
        return linear(a, values[random() % 2]);
      case 8:
        return rms_norm(a, {}, 0.5);
      case 9:
        return softmax(a);
      case 10:
        return b - tanh(sum(a, static_cast<int>(random() % 2), true));
      case 11:
        return state ? assign(state, tanh(a)) : transpose(a);
      case 12:
        return state ? scatter(state, rows, a) : a * (0.25 * static_cast<double>(seed % 5));
      case 13:
        return concat({slice(a, 0, 4, 2), slice(b, 0, 3, 4, -1)}, 0);
      case 14:
        return reshape(rope(reshape(a, {6, 1, 6}), rows, leaf({3}, {1, 0.1, 0.01})), {6, 6});
      case 15:
        return a * rsqrt(mean(a * a, static_cast<int>(random() % 2), true) + 0.5);
      case 16:
        return matmul(softmax(linear(a, b) * 0.125), values[random() % 3]);
      case 17:
        return transpose(a);
      default:
        return gather(a, rows);
    }
  };
  for (int step = 0; step < 24; ++step) {
    const Value a = any();
    values.push_back(next(a, any()));
    if (step == 23 || random() % 6 == 0) {
      keep(values.back());
    }
  }
}

Graph random_graph(unsigned seed, bool with_state) {
  Graph graph;
  int outputs = 0;
  random_ops(
      seed,
      [&](const Shape& shape, const Floats& elements) {
        return graph.constant("leaf", shape, elements);
      },
      with_state ? graph.state("state", kF32, {6, 6}) : Value(),
      [&](const Value& value) { graph.output(std::to_string(++outputs), value); });
  return graph;
}

/// Other devices compile kernels for each graph.
unsigned graph_count(const Context& context) {
  const TenonDeviceClass kind = context.device().info->device_class;
  return kind == TENON_CLASS_CPU ? 2000 : kind == TENON_CLASS_SOFTWARE ? 3 : 25;
}

TEST(Fusion, RandomGraphsGiveTheSameAnswersFusedAndUnfused) {
  const std::array fusing{device(), device({"fusion.passes.constant_folding=true"})};
  const Context plain = unfused_processor();
  std::array<size_t, 2> launch_counts{};
  for (unsigned seed = 0; seed < graph_count(fusing[0]); ++seed) {
    const Graph graph = random_graph(seed, true);
    std::array executables{Executable(fusing[seed % 4 / 3], graph), Executable(plain, graph)};
    for (int run = 0; run < 2; ++run) {
      const std::vector<Tensor> fused = executables[0]({});
      const std::vector<Tensor> unfused = executables[1]({});
      for (size_t i = 0; i < fused.size(); ++i) {
        ASSERT_TRUE(near(fused[i].to_vector<float>(), unfused[i].to_vector<float>(), 1e-3))
            << "seed " << seed << ", output " << i;
      }
    }
    for (size_t i = 0; i < 2; ++i) {
      launch_counts[i] += executables[i].plan().launch_count;
    }
  }
  EXPECT_LT(launch_counts[0], launch_counts[1] * 3 / 4);
}

TEST(Fusion, RandomStreamsGiveTheSameAnswersAsUnfusedGraphs) {
  const std::array streams{
      Stream(device()),
      Stream(device({"fusion.max_graph_size=7", "fusion.beam_search.max_blocks=1"}))};
  const Context plain = unfused_processor();
  for (unsigned seed = 0; seed < graph_count(device()); ++seed) {
    const Stream& stream = streams[seed % 4 / 3];
    std::vector<Value> kept;
    random_ops(
        seed,
        [&](const Shape& shape, const Floats& elements) { return stream.value(shape, elements); },
        {}, [&](const Value& value) { kept.push_back(value); });
    const std::vector<Tensor> unfused = Executable(plain, random_graph(seed, false))({});
    for (size_t i = 0; i < kept.size(); ++i) {
      ASSERT_TRUE(near(kept[i].to_vector<float>(), unfused[i].to_vector<float>(), 1e-3))
          << "seed " << seed << ", value " << i;
    }
  }
  EXPECT_LT(streams[0].statistics().launches, streams[0].statistics().ops * 3 / 4);
}

}  // namespace
}  // namespace tenon::test
