// Streams that run out of memory.
#include <optional>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

constexpr int64_t kMegabyte = 250'000;  // in floats

/// Leaves the stream with spare buffers and cached plans of several sizes, and with no value.
void churn(const Stream& stream) {
  const Value one = stream.value({1}, Floats{1});
  for (int64_t size = kMegabyte; size < kMegabyte + 4; ++size) {
    EXPECT_EQ((broadcast(one, {size}) + 1).to_vector<float>().back(), 2);
  }
}

class StreamMemory : public testing::Test {
 protected:
  /// 100 MB, where the limit is 40.
  Value too_large() const { return broadcast(small, {50 * kMegabyte, 2}) + 1; }

  const Context context = device({"memory_limit=40MB"});
  const Stream stream{context};
  const Tensor tensor{context, {2}, Floats{1, 2}};
  const Value small = stream.value(tensor);
};

TEST_F(StreamMemory, WhatIsKeptForSpeedGivesWayToAValue) {
  churn(stream);
  EXPECT_GT(context.memory().used, 3'000'000U);
  EXPECT_EQ((broadcast(small, {39 * kMegabyte / 2, 2}) + 1).to_vector<float>().back(), 3);
}

TEST_F(StreamMemory, AndToATensorOrAnotherStreamOrAGraph) {
  churn(stream);
  EXPECT_NO_THROW(Tensor(context, kF32, {39 * kMegabyte}));

  churn(stream);
  const Floats doubled =
      (broadcast(Stream(context).value(tensor), {39 * kMegabyte / 2, 2}) * 2).to_vector<float>();
  EXPECT_EQ(doubled.back(), 4);

  churn(stream);
  const Graph graph;
  graph.output("y", sum(graph.state("large", kF32, {39, kMegabyte})));
  EXPECT_EQ(Executable(context, graph)({})[0].to_vector<float>(), Floats(39, 0));
}

TEST_F(StreamMemory, AValueThatCannotBeComputedSpoilsNoOther) {
  const Value before = exp(small * 0) + small;
  const Value bad = too_large();
  const Value after = before * 2;
  EXPECT_EQ(after.to_vector<float>(), (Floats{4, 6}));
  EXPECT_EQ(before.to_vector<float>(), (Floats{2, 3}));
  EXPECT_TRUE(fails_with("100000000 are needed", [&] { bad.tensor(); }));
  EXPECT_TRUE(fails_with("100000000 are needed", [&] { stream.flush(); }));

  Value x = small;
  for (int step = 0; step < 200; ++step) {
    x = x + 1;
  }
  EXPECT_EQ(x.to_vector<float>(), (Floats{201, 202}));
  EXPECT_EQ(stream.statistics().queued_ops, 1U);
}

TEST_F(StreamMemory, OnlyATensorThatSuchAValueNeedsCannotBeWritten) {
  std::optional<Value> bad = too_large();
  const Floats zeros{0, 0};
  const Tensor other(context, kF32, {2});
  other.write(std::span(zeros));
  EXPECT_TRUE(fails_with("are needed", [&] { tensor.write(std::span(zeros)); }));
  bad.reset();
  tensor.write(std::span(zeros));
  EXPECT_EQ(small.to_vector<float>(), zeros);
}

TEST_F(StreamMemory, SuchAValueIsComputedOnceThereIsRoom) {
  std::optional<Tensor> hog = Tensor(context, kF32, {30 * kMegabyte});
  const Value large = broadcast(exp(small * 0), {10 * kMegabyte, 2}) + small;
  EXPECT_TRUE(fails_with("are needed", [&] { large.tensor(); }));
  hog.reset();
  EXPECT_EQ(large.to_vector<float>().back(), 3);
}

}  // namespace
}  // namespace tenon::test
