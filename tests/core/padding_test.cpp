// Graphs with symbols on a device that takes none, against the CPU at the true sizes.
#include <dlfcn.h>

#include <bit>

#include "core/devices.hpp"
#include "tenon/program.hpp"

namespace tenon::test {
namespace {

constexpr int64_t kRow = 8;

/// While a context on it is open.
int64_t prepares(const std::string& name = "fixed") {
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen(fixed_plugin(name).c_str(), RTLD_NOW | RTLD_NOLOAD), dlclose);
  return reinterpret_cast<int64_t (*)()>(dlsym(library.get(), "tenon_fixed_prepares"))();
}

/// A graph with the inputs x[b, t, 8] and y[b, s, 8].
struct Case {
  explicit Case(int64_t least = 1)
      : b(graph.symbol("b", least, 6)),
        t(graph.symbol("t", least, 100)),
        s(graph.symbol("s", least, 100)),
        x(graph.input("x", kF32, {b, t, kRow})),
        y(graph.input("y", kF32, {b, s, kRow})) {}

  void keep(const std::vector<Value>& values) {
    for (const Value& value : values) {
      graph.output(std::to_string(++outputs), cast(value, kF32));
    }
  }
  Value weights(int64_t rows, int64_t columns) const {
    return graph.constant("weights", {rows, columns}, noise(rows * columns, 7));
  }

  Graph graph;
  Dim b;
  Dim t;
  Dim s;
  Value x;
  Value y;
  int outputs = 0;
};

using Sizes = std::array<int64_t, 3>;

std::vector<Tensor> inputs_for(const Context& context, const Sizes& sizes, bool nans = false) {
  std::vector<Tensor> inputs;
  for (const int64_t length : {sizes[1], sizes[2]}) {
    const size_t count = sizes[0] * length * kRow;
    inputs.emplace_back(context, Shape{sizes[0], length, kRow},
                        nans ? Floats(count, NAN) : noise(count, count + inputs.size()));
  }
  return inputs;
}

/// Each output is the start of a larger tensor, whose rest must keep its values.
void expect_same_run(const Context& context, Executable& padded, const Sizes& sizes,
                     const std::vector<Tensor>& expected) {
  std::vector<Tensor> larger;
  std::vector<Tensor> outputs;
  for (const Tensor& each : expected) {
    const auto count = std::ssize(each.to_vector<float>()) + 64;
    larger.emplace_back(context, Shape{count}, Floats(count, 77));
    outputs.push_back(larger.back().view(0, kF32, each.shape()));
  }
  padded.run(inputs_for(context, sizes), outputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    Floats due = expected[i].to_vector<float>();
    due.resize(due.size() + 64, 77);
    ASSERT_TRUE(near(larger[i].to_vector<float>(), due, 1e-4))
        << "output " << i << " at " << testing::PrintToString(sizes);
  }
}

const std::vector<Sizes> kSizes{{3, 5, 7}, {1, 1, 1},  {1, 7, 5}, {3, 1, 13}, {4, 8, 8},
                                {3, 6, 5}, {5, 3, 20}, {2, 2, 3}, {1, 65, 99}};

/// Without states, a run on NaNs at the buckets' tops goes first, and leaves them in the padding.
void expect_same(const Context& context, const Graph& graph, bool has_states = false,
                 const std::vector<Sizes>& all_sizes = kSizes) {
  const Context cpu = unfused_processor();
  Executable plain(cpu, graph, TENON_PRECISION_EXACT);
  Executable padded(context, graph, TENON_PRECISION_EXACT);
  for (const Sizes& sizes : all_sizes) {
    if (!has_states) {
      const auto top = [&](size_t i, int64_t most) {
        return std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(sizes[i])), most);
      };
      padded(inputs_for(context, {top(0, 6), top(1, 100), top(2, 100)}, true));
    }
    expect_same_run(context, padded, sizes, plain(inputs_for(cpu, sizes)));
  }
}

/// Whether sizes that share their buckets compile nothing more.
bool shares_kernels(const Context& context, const Graph& graph, const std::string& name = "fixed") {
  Executable executable(context, graph);
  executable(inputs_for(context, {3, 33, 17}));
  const int64_t before = prepares(name);
  executable(inputs_for(context, {4, 47, 30}));
  return prepares(name) == before;
}

void expect_padded(const Graph& graph, bool has_states = false) {
  for (const char* name : {"fixed", "fixed_base"}) {
    SCOPED_TRACE(name);
    const Context context = fixed_device(name);
    expect_same(context, graph, has_states);
    EXPECT_TRUE(shares_kernels(context, graph, name));
  }
}

TEST(Padding, ChangesNoReductionNormOrProduct) {
  Case c;
  const Value across = transpose(c.x);
  const Value scores = matmul(c.x, transpose(c.y));
  const Value weight = sum(sum(c.x, 0));
  for (const int axis : {0, 1, 2}) {
    c.keep({sum(c.x, axis), mean(c.x, axis), max(c.x - 2, axis), min(c.x + 2, axis),
            product(c.x * 0.1 + 1, axis)});
  }
  c.keep({softmax(across), rms_norm(across, weight, 1e-5), layer_norm(across, weight, weight, 0.1),
          matmul(softmax(scores), c.y), matmul(across, c.x), sum(reshape(c.x, {-1})),
          linear(rms_norm(c.x, {}, 1e-5), c.weights(5, kRow)) + 1});
  expect_padded(c.graph);
}

TEST(Padding, ChangesNoViewAndNoGather) {
  Case c;
  const Value rows = reshape(c.x, {-1, kRow});
  const Value places = c.graph.constant("places", {6}, Ints{0, 2, 5, 7, 16, -1});
  c.keep({permute(c.x, {2, 1, 0}), reshape(transpose(c.x), {c.t, kRow, c.b}) * 2,
          concat({c.x, slice(c.x, 2, 7, 3, -2)}, 2), concat({transpose(c.y), transpose(c.y)}, 1),
          c.x + slice(c.y, 1, 0, 1), slice(c.weights(100, kRow), 0, 0, c.t) + c.x,
          gather(rows, places), gather(c.x, places, 1), gather(c.x, iota(c.graph, c.s), 1),
          rope(reshape(c.x, {c.b, c.t, 2, 4}), iota(c.graph, c.t) + 3,
               c.graph.constant("frequencies", {2}, Floats{1, 0.1}))});
  expect_padded(c.graph);
}

TEST(Padding, ChangesNoIntegerAndNoNarrowType) {
  Case c;
  const Value whole = cast(c.x * 100, kI32);
  const Value bytes = cast(whole, TENON_TYPE_I8);
  const Value halves = cast(c.x, TENON_TYPE_F16);
  const Value blocks = quantize(concat({c.x, c.x, c.x, c.x}, 2), Scheme::gguf(TENON_FORMAT_Q8_0));
  c.keep({argmax(c.x - 2, 1), argmin(c.x + 2, 0), max(whole - 200, 1), sum(whole, 1),
          min(cast(whole + 200, TENON_TYPE_I64), 1), matmul(transpose(bytes), bytes),
          max(halves, 1), transpose(c.x > 0), linear(blocks, c.weights(3, 32)),
          sum(dequantize(blocks), 1)});
  const Context context = fixed_device();
  expect_same(context, c.graph);
  EXPECT_TRUE(shares_kernels(context, c.graph));
}

TEST(Padding, ChangesNoAttention) {
  Case c;
  const Value q = reshape(c.x, {c.b, c.t, 2, 4});
  const Value k = reshape(c.y, {c.b, c.s, 2, 4});
  const Value mask = reshape(matmul(c.x, transpose(c.y)), {c.b, 1, c.t, c.s});
  const Value lengths = iota(c.graph, c.b) * 4 + 2;
  const Value pool = reshape(c.weights(12, kRow), {4, 3, 2, 4});
  const Value pages = broadcast(iota(c.graph, c.s) % 4, {c.b, c.s});
  c.keep({attention(q, k, k), attention(q, k, k, {.causal = true}),
          attention(q, k, k, {.window = 2, .mask = mask}),
          attention(q, k, k, {.mask = sum(sum(c.y, 0))}),
          attention(q, k, k, {.causal = true, .window = 3, .lengths = lengths, .mask = mask}),
          attention(q, pool, pool, {.causal = true, .pages = pages})});
  expect_padded(c.graph);
}

TEST(Padding, NeverReachesAState) {
  Case c;
  const Value rows = sum(c.x, 0);
  std::vector<Value> states;
  for (const char* name : {"assigned", "scattered", "sliced", "folded"}) {
    states.push_back(c.graph.state(name, kF32, {100, kRow}));
  }
  const Value first = slice(states[0], 0, 0, c.t);
  assign(first, first + rows);
  scatter(states[1], iota(c.graph, c.t) + 2, rows);
  scatter(slice(states[2], 0, 0, c.s), iota(c.graph, c.t), rows);
  assign(reshape(slice(states[3], 0, 0, c.t), {kRow, c.t}), transpose(rows));
  c.keep(states);
  expect_padded(c.graph, true);
}

TEST(Padding, TakesEmptyTensors) {
  Case c(0);
  c.keep({sum(c.x, 1), matmul(matmul(c.x, transpose(c.y)), c.y), softmax(transpose(c.y))});
  expect_same(fixed_device(), c.graph, false, {{3, 0, 5}, {0, 3, 3}, {3, 5, 0}, {3, 5, 7}});
}

Value random_op(std::mt19937& random, const Case& c, const Value& a, const Value& b) {
  switch (random() % 12) {
    case 0:
      return tanh(a) * b;
    case 1:
      return reshape(transpose(sin(a)), {c.b, c.t, kRow});
    case 2:
      return b - tanh(sum(a, static_cast<int>(random() % 3), true));
    case 3:
      return transpose(softmax(transpose(a)));
    case 4:
      return matmul(softmax(matmul(a, transpose(b)) * 0.125), a);
    case 5:
      return linear(rms_norm(a, {}, 0.5), c.weights(kRow, kRow)) * 0.25;
    case 6:
      return concat({slice(a, 2, 4, 3), slice(b, 2, 4, 5, -1)}, 2);
    case 7:
      return gather(a, iota(c.graph, c.t) * 2 - 1, 1);
    case 8:
      return a * rsqrt(mean(a * a, static_cast<int>(random() % 3), true) + 0.5);
    case 9:
      return permute(reshape(cos(a), {c.t, c.b, kRow}), {1, 0, 2});
    case 10:
      return a + max(c.y, 1, true);
    default:
      const Value heads = reshape(b, {c.b, c.t, 2, 4});
      return reshape(attention(reshape(a, heads.shape()), heads, heads, {.causal = true}),
                     a.shape());
  }
}

TEST(Padding, ChangesNoRandomGraph) {
  const std::array contexts{fixed_device(), fixed_device("fixed_old"), fixed_device("fixed_base")};
  for (unsigned seed = 0; seed < 90; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Case c;
    std::vector<Value> values{c.x, c.x * 0.5};
    for (int step = 0; step < 10; ++step) {
      const Value other = values[random() % values.size()];
      values.push_back(random_op(random, c, values.back(), other));
    }
    c.keep({values.back(), values[random() % values.size()]});
    expect_same(contexts[seed % 3], c.graph, false, {{3, 5, 7}, {1, 11, 3}, {5, 1, 2}});
  }
}

TEST(Padding, GivesWayToExactSizesWhereItWouldChangeAResult) {
  const Context context = fixed_device();
  Case scaled;
  scaled.keep({dequantize(quantize(
                   scaled.x, Scheme::scaled(TENON_TYPE_I8, 0, TENON_TYPE_NONE, TENON_TYPE_F32))),
               sum(scaled.y, 1)});
  expect_same(context, scaled.graph);
  EXPECT_FALSE(shares_kernels(context, scaled.graph));

  Case c;
  sdk::ProgramBuilder k;
  const std::array<sdk::Memory, 2> buffers{k.buffer(0, kF32), k.buffer(1, kF32)};
  k.each([&](sdk::Term i) { buffers[1].store(i, buffers[0][k.symbol(c.t.symbol) - 1 - i]); });
  c.keep({launch(c.graph, k, {"reverse", {sum(sum(c.x, 0))}, {{kF32, {c.t}}}, c.t})[0]});
  expect_same(context, c.graph);
  Executable executable(context, c.graph);
  EXPECT_NE(&executable.plan({3, 5, 5}), &executable.plan({3, 6, 5}));
  EXPECT_EQ(&executable.plan({3, 5, 5}), &executable.plan({4, 5, 7}));
}

TEST(Padding, GivesWayToExactSizesWhereTheDeviceDeclinesIt) {
  Case c;
  c.keep({transpose(c.x) + 1});
  const Context context = fixed_device(
      "fixed_base", {"plugins.fixed_base.declined_op=" + std::to_string(TENON_OP_SCATTER)});
  expect_same(context, c.graph);
  EXPECT_FALSE(shares_kernels(context, c.graph, "fixed_base"));
}

TEST(Padding, WorksWithTheCpuTakingWhatTheDeviceDeclines) {
  Case c;
  const Value whole = cast(c.x * 100, kI32);
  c.keep({sum(whole, 1), transpose(whole) + 1, softmax(transpose(c.y))});
  expect_same(fixed_device("fixed_base", {"strict=false"}), c.graph);
}

TEST(Padding, CompilesOnceForEachPowerOfTwoAndHoldsWeightsOnce) {
  constexpr int64_t kSide = 256;
  const Context context = fixed_device();
  const Graph graph;
  const Value x = graph.input("x", kF32, {graph.symbol("rows", 1, 200), kSide});
  graph.output("y", linear(x, graph.constant("w", {kSide, kSide}, noise(kSide * kSide))));
  Executable executable(context, graph);
  const int64_t before = prepares();
  for (int64_t rows = 1; rows <= 200; ++rows) {
    executable({Tensor(context, {rows, kSide}, Floats(rows * kSide))});
  }
  EXPECT_EQ(prepares() - before, 9);
  uint64_t held = executable.plan({1}).constant_bytes;
  EXPECT_EQ(held, Executable(unfused_processor(), graph).plan({1}).constant_bytes);
  for (int64_t rows = 1; rows <= 256; rows *= 2) {
    held += executable.plan({std::min<int64_t>(rows, 200)}).temporary_bytes;
  }
  EXPECT_LT(context.memory().used, held + 4 * kSide * kSide);
}

TEST(Padding, LetsAStreamChangeItsNumbersWithoutCompiling) {
  const Stream stream(fixed_device());
  const Value x = stream.value({3}, Floats{1, 2, 3});
  EXPECT_EQ((x * 0.5 + 1).to_vector<float>(), (Floats{1.5, 2, 2.5}));
  const int64_t before = prepares();
  EXPECT_EQ((x * 3 + 7).to_vector<float>(), (Floats{10, 13, 16}));
  EXPECT_EQ(prepares(), before);
}

}  // namespace
}  // namespace tenon::test
