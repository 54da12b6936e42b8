// What each op of a graph gives, and what it refuses.
#include <numeric>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

class Operations : public testing::Test {
 protected:
  /// 0, 1, 2 and so on.
  Value counting(const Shape& shape) const {
    Floats values(std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies()));
    std::iota(values.begin(), values.end(), 0);
    return graph.constant("counting", shape, values);
  }
  Value ints(const Shape& shape, const Ints& values) const {
    return graph.constant("ints", shape, values);
  }
  Floats of(const Value& value) const { return evaluate(context, value); }

  Context context = device();
  Graph graph;
};

TEST_F(Operations, ElementwiseOpsBroadcastAndTakeNumbers) {
  const Value x = counting({2, 3});
  EXPECT_EQ(of(2 * x - counting({3})), (Floats{0, 1, 2, 6, 7, 8}));
  EXPECT_EQ(of(select(x > 2, x, x.number(-1))), (Floats{-1, -1, -1, 3, 4, 5}));
  EXPECT_EQ(of((ints({3}, {7, -7, 9}) / 2) % 3), (Floats{0, 0, 1}));
  EXPECT_EQ(of(iota(graph, 3) << 2), (Floats{0, 4, 8}));
  const Value y = counting({3}) - 1;
  EXPECT_TRUE(near(of(silu(y)), {-0.268941, 0, 0.731059}));
  EXPECT_TRUE(near(of(gelu(y)), {-0.158655, 0, 0.841345}));
  EXPECT_TRUE(near(of(gelu_tanh(y)), {-0.158808, 0, 0.841192}));
}

TEST_F(Operations, TypesFollowTheirInputsAndCastsRound) {
  const Value half = cast(counting({2}) + 2048, TENON_TYPE_F16);
  EXPECT_EQ((half * 0.5).type(), TENON_TYPE_F16);
  EXPECT_EQ((half + counting({2})).type(), kF32);
  EXPECT_EQ((half < 1).type(), TENON_TYPE_BOOL);
  EXPECT_EQ(of(half), (Floats{2048, 2048}));
  EXPECT_EQ(of(cast(ints({2}, {127, 128}), TENON_TYPE_I8)), (Floats{127, -128}));
}

TEST_F(Operations, ViewsCompose) {
  const Value x = counting({2, 3, 2});
  EXPECT_EQ(of(reshape(permute(x, {2, 0, 1}), {-1})),
            (Floats{0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11}));
  EXPECT_EQ(of(slice(reshape(x, {4, 3}), 0, 3, 2, -2)), (Floats{9, 10, 11, 3, 4, 5}));
  EXPECT_EQ(of(reshape(broadcast(counting({2, 1}), {2, 2}), {4})), (Floats{0, 0, 1, 1}));
  EXPECT_EQ(of(concat({counting({2, 1}) + 10, counting({2, 2})}, 1)), (Floats{10, 0, 1, 11, 2, 3}));
  EXPECT_EQ(of(slice(x, 1, 3, 0)), Floats{});
}

TEST_F(Operations, AnOpMayHaveSeveralResults) {
  const Value x = counting({2, 3});
  const std::vector<Value> parts =
      graph.apply_several("split", {x}, {{"axis", {1}}, {"sizes", {1, 0, 2}}}, 3);
  EXPECT_EQ(of(parts[0]), (Floats{0, 3}));
  EXPECT_EQ(of(parts[1]), Floats{});
  EXPECT_EQ(of(parts[2] * parts[0]), (Floats{0, 0, 12, 15}));
  EXPECT_THROW(graph.apply("split", {x}, {{"axis", {1}}, {"sizes", {1, 2}}}), Error);
  EXPECT_THROW(graph.apply_several("split", {x}, {{"axis", {1}}, {"sizes", {1, 1}}}, 2), Error);
  EXPECT_THROW(graph.apply_several("exp", {x}, {}, 2), Error);
}

TEST_F(Operations, ReductionsTakeAnyAxis) {
  const Value x = counting({2, 3});
  EXPECT_EQ(of(sum(x, 0)), (Floats{3, 5, 7}));
  EXPECT_EQ(of(x - mean(x, -1, true)), (Floats{-1, 0, 1, -1, 0, 1}));
  EXPECT_EQ(of(product(x + 1)), (Floats{6, 120}));
  EXPECT_EQ(of(max(x, 0) + min(x, 0)), (Floats{3, 5, 7}));
  EXPECT_EQ(of(argmax(x) * 10 + argmin(-x, 1)), (Floats{22, 22}));
  EXPECT_EQ(of(sum(x > 1)), (Floats{1, 3}));
}

TEST_F(Operations, GatherTakesAnyAxisAndGivesZerosOutOfRange) {
  const Value x = counting({2, 3}) + 1;
  EXPECT_EQ(of(gather(x, ints({3}, {1, 2, -1}))), (Floats{4, 5, 6, 0, 0, 0, 0, 0, 0}));
  EXPECT_EQ(of(gather(x, ints({2, 1}, {2, 0}), 1)), (Floats{3, 1, 6, 4}));
}

TEST_F(Operations, MatmulFollowsNumpy) {
  EXPECT_EQ(of(matmul(counting({3}), counting({3}))), Floats{5});
  EXPECT_EQ(of(matmul(counting({2}), counting({2, 3}))), (Floats{3, 4, 5}));
  EXPECT_EQ(of(matmul(counting({2, 1, 1, 2}), counting({2, 2, 1}))), (Floats{1, 3, 3, 13}));
  EXPECT_EQ(of(matmul(counting({2, 2, 2}), counting({2}))), (Floats{1, 3, 5, 7}));
  EXPECT_EQ(of(matmul(counting({2, 0}), counting({0, 2}))), Floats(4, 0));
}

TEST_F(Operations, AQuantizedConstantIsReadThroughAnyView) {
  const std::vector<int8_t> codes{1, 2, 3, 4, 5, 6, 7, 8};
  const Floats scales{1, 10, 100, 1000};
  const TenonScheme scheme{
      sizeof scheme, TENON_FORMAT_SCALED, TENON_TYPE_I8, 1, kF32, TENON_TYPE_NONE, 2, 0, nullptr};
  const Value w = graph.constant("w", {.shape = {2, 4},
                                       .data = std::as_bytes(std::span(codes)),
                                       .scheme = &scheme,
                                       .scales = std::as_bytes(std::span(scales))});
  for (const Context& each : {context, base_device()}) {
    EXPECT_EQ(evaluate(each, w + 0), (Floats{1, 2, 30, 40, 500, 600, 7000, 8000}));
    EXPECT_EQ(evaluate(each, slice(w, 1, 2, 2) + 0), (Floats{30, 40, 7000, 8000}));
    EXPECT_EQ(evaluate(each, slice(w, 1, 1, 2, 2) + 0), (Floats{2, 40, 600, 8000}));
    EXPECT_EQ(evaluate(each, gather(w, ints({1}, {1}))), (Floats{500, 600, 7000, 8000}));
    EXPECT_TRUE(near(evaluate(each, matmul(counting({2}), w)), {500, 600, 7000, 8000}, 1e-2));
  }
}

TEST_F(Operations, AMistakeNamesTheOpAndItsInputsAndLeavesTheGraphWhole) {
  const Value x = graph.input("x", kF32, {graph.symbol("n", 1, 8), 3});
  EXPECT_TRUE(fails_with("matmul(x f32[n, 3], counting f32[2, 3]): the sizes to sum over differ",
                         [&] { matmul(x, counting({2, 3})); }));
  EXPECT_TRUE(fails_with("do not broadcast", [&] { x + counting({2}); }));
  EXPECT_TRUE(fails_with("f32 and i32 do not mix", [&] { x + ints({1}, {1}); }));
  EXPECT_TRUE(fails_with("not defined for i32", [&] { exp(ints({1}, {1})); }));
  EXPECT_TRUE(fails_with("is no i32", [&] { ints({1}, {1}) * 0.5; }));
  EXPECT_TRUE(fails_with("do not fill the shape [2, -1]", [&] { reshape(x, {2, -1}); }));
  EXPECT_TRUE(fails_with("may leave axis 0", [&] { slice(x, 0, 8, 1); }));
  EXPECT_TRUE(fails_with("there is no axis 2", [&] { sum(x, 2); }));
  EXPECT_TRUE(fails_with("its weight must be [n]", [&] { rms_norm(x, counting({4}), 1e-5); }));
  EXPECT_TRUE(fails_with("must be a state", [&] { assign(x, x); }));
  EXPECT_TRUE(fails_with("the nearest is \"softmax\"", [&] { graph.apply("soft_max", {x}); }));
  EXPECT_TRUE(
      fails_with("no argument \"axes\"", [&] { graph.apply("sum", {x}, {{"axes", {0}}}); }));
  EXPECT_TRUE(fails_with("another graph", [&] { x + Graph().input("y", kF32, {}); }));
  EXPECT_TRUE(fails_with("needs 16 bytes of data, and 12 were given",
                         [&] { graph.constant("c", {4}, Floats(3)); }));
  EXPECT_TRUE(fails_with("too large", [&] { graph.input("huge", kF32, {INT64_MAX, 4}); }));
  EXPECT_TRUE(fails_with("the name is taken", [&] { graph.input("x", kF32, {}); }));
  graph.output("y", x + 1);
  EXPECT_EQ(
      Executable(context, graph)({Tensor(context, {1, 3}, Floats{1, 2, 3})})[0].to_vector<float>(),
      (Floats{2, 3, 4}));
}

}  // namespace
}  // namespace tenon::test
