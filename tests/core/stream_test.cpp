// Lazy streams, and each of their settings.
#include <fstream>
#include <utility>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

TEST(Streams, QueueUntilAValueIsReadAndThenFuse) {
  const Stream stream(device());
  const Value x = stream.value({3}, Floats{0, 1, -1});
  const Value s = sigmoid(1.702 * x);
  const Value y = x * s;
  EXPECT_EQ(stream.statistics().queued_ops, 3U);
  EXPECT_EQ(stream.statistics().launches, 0U);
  EXPECT_TRUE(near(y.to_vector<float>(), {0, 0.8458, -0.1542}, 1e-4));
  EXPECT_TRUE(near(s.to_vector<float>(), {0.5, 0.8458, 0.1542}, 1e-4));
  EXPECT_EQ(stream.statistics().launches, 1U);
}

TEST(Streams, WhatWasDroppedIsNeverComputed) {
  const Stream stream(device());
  const Value x = stream.value({2, 2}, noise(4));
  matmul(x, softmax(x));
  stream.flush();
  EXPECT_EQ(stream.statistics().launches, 0U);
  matmul(x, x);
  exp(x).tensor();
  EXPECT_EQ(stream.statistics().launches, 1U);
}

TEST(Streams, ALoopSearchesOnceWhateverItsTensorsAndNumbers) {
  const Stream stream(device());
  Value x = stream.value({2}, Floats{1, 2});
  Value count = stream.value({1}, std::vector<int64_t>{0});
  Floats expected{1, 2};
  int64_t total = 0;
  for (int i = 0; i < 20; ++i) {
    x = (x + stream.value({2}, Floats(2, static_cast<float>(i)))) * (0.5 + i % 3 * 0.25);
    count = count - static_cast<double>(int64_t{i} << 30);
    total -= int64_t{i} << 30;
    for (float& each : expected) {
      each = (each + static_cast<float>(i)) * (0.5F + static_cast<float>(i % 3) * 0.25F);
    }
    ASSERT_TRUE(near(x.to_vector<float>(), expected));
  }
  EXPECT_EQ(count.to_vector<int64_t>()[0], total);
  EXPECT_EQ(stream.statistics().explorations, 1U);
  EXPECT_EQ(stream.statistics().hits, 19U);
}

TEST(Streams, AReplayAfterTheSpareBuffersHaveGoneTouchesNoneOfThem) {
  const Context context = device({"fusion.enabled=false", "memory_limit=8 MiB"});
  const Stream stream(context);
  const auto y = [&](const Floats& x) {
    const Value result = (stream.value({2}, x) + 1) * 2;
    return result.to_vector<float>();
  };
  for (int run = 0; run < 4; ++run) {
    EXPECT_EQ(y({1, 2}), (Floats{4, 6}));
  }
  // Spares may keep an eighth of the limit, so dropping all these pushes out those before them.
  std::vector<Value> held{stream.value({16'384}, Floats(16'384, 1))};
  while (held.size() < 24) {
    held.push_back(-held[0]);
    stream.flush();
  }
  context.finish();
  const uint64_t used = context.memory().used;
  held.clear();
  EXPECT_LT(context.memory().used, used - (512 << 10));
  const uint64_t hits = stream.statistics().hits;
  const Tensor sevens(context, {2}, Floats{7, 7});
  for (int run = 0; run < 4; ++run) {
    EXPECT_EQ(y({5, 6}), (Floats{12, 14}));
  }
  EXPECT_EQ(stream.statistics().hits, hits + 4);
  EXPECT_EQ(sevens.to_vector<float>(), (Floats{7, 7}));
}

TEST(Streams, ANumberThatBecameAnEpsilonIsPartOfThePlan) {
  const Stream stream(device());
  const Value x = stream.value({1, 4}, Floats(4, 1));
  for (const double epsilon : {3.0, 15.0, 3.0}) {
    const Value y = x * rsqrt(mean(x * x, -1, true) + epsilon);
    EXPECT_TRUE(near(y.to_vector<float>(), Floats(4, epsilon == 3 ? 0.5 : 0.25)));
  }
  EXPECT_EQ(stream.statistics().launches, 3U);
  EXPECT_EQ(stream.statistics().hits, 1U);
}

TEST(Streams, ViewsAndQuantizedValuesLastAcrossSegments) {
  const Stream stream(device());
  const Value weights = transpose(quantize(stream.value({2, 32}, Floats(64, 0.5)),
                                           Scheme::scaled(TENON_TYPE_I4, 16, kF32, kF32)));
  const Value column = slice(stream.value({2, 2}, Floats{1, 2, 3, 4}) + 1, 1, 1, 1);
  stream.flush();
  EXPECT_TRUE(
      near(matmul(stream.value({32}, Floats(32, 1)), weights).to_vector<float>(), {16, 16}, 1e-2));
  EXPECT_EQ(column.to_vector<float>(), (Floats{3, 5}));
  EXPECT_EQ(iota(stream, 3).to_vector<int32_t>(), (Ints{0, 1, 2}));
}

TEST(Streams, QueuedOpsSeeATensorAsItWasAndASharedTensorIsNeverReused) {
  const Context context = device();
  const Stream stream(context);
  const Tensor tensor(context, {2}, Floats{1, 2});
  const Value twice = stream.value(tensor) * 2;
  const Floats later{7, 8};
  tensor.write(std::span(later));
  const Tensor kept = (twice + 1).tensor();
  for (int i = 0; i < 3; ++i) {
    (twice + 100).to_vector<float>();
  }
  EXPECT_EQ(kept.to_vector<float>(), (Floats{3, 5}));
}

TEST(Streams, AMistakeIsNamedAtOnceAndLosesNothing) {
  const Stream stream(device());
  const Value x = stream.value({2}, Ints{1, 2}) + 1;
  EXPECT_TRUE(fails_with("add(i32[2], i32[3])", [&] { x + stream.value({3}, Ints{1, 2, 3}); }));
  EXPECT_TRUE(fails_with("0.5", [&] { x + 0.5; }));
  EXPECT_TRUE(fails_with("input 1 is missing", [&] { x + Value(); }));
  EXPECT_TRUE(fails_with("another graph or stream", [&] { x + Graph().input("y", kI32, {2}); }));
  EXPECT_TRUE(fails_with("must be a state", [&] { assign(x, x); }));
  EXPECT_TRUE(fails_with("another context", [&] { stream.value(Tensor(device(), kF32, {1})); }));
  EXPECT_EQ(tenon_stream_drop(stream.get(), 999), TENON_INVALID_ARGUMENT);
  EXPECT_EQ(x.to_vector<int32_t>(), (Ints{2, 3}));
}

/// Three chains of three ops each, one op of each in turn, and then the sum of the first two.
void interleave(const Stream& stream) {
  std::vector<Value> chains;
  for (const float start : {1.0F, 2.0F, 3.0F}) {
    chains.push_back(stream.value({2}, Floats(2, start)));
  }
  for (int step = 0; step < 3; ++step) {
    for (Value& chain : chains) {
      chain = chain * 2;
    }
  }
  chains[0] = chains[0] + std::exchange(chains[1], {});
  EXPECT_EQ(chains[0].to_vector<float>(), Floats(2, 24));
  EXPECT_EQ(chains[2].to_vector<float>(), Floats(2, 24));
}

TenonStreamStatistics after_interleaving(const std::vector<std::string>& settings, int times = 1) {
  const Stream stream(device(settings));
  for (int i = 0; i < times; ++i) {
    interleave(stream);
  }
  return stream.statistics();
}

TEST(StreamSettings, MaxBlocksBoundsTheChainsThatAreFollowedAtOnce) {
  EXPECT_EQ(after_interleaving({}).launches, 2U);
  const uint64_t with_two = after_interleaving({"fusion.beam_search.max_blocks=2"}).launches;
  EXPECT_GT(with_two, 2U);
  EXPECT_GT(after_interleaving({"fusion.beam_search.max_blocks=1"}).launches, with_two);
}

TEST(StreamSettings, PastMaxExplorationsAMissRunsUnfusedAndAHitStillReplays) {
  const Stream stream(device({"fusion.beam_search.max_explorations=1"}));
  const Value x = stream.value({2}, Floats{1, 2});
  for (int i = 0; i < 2; ++i) {
    const Value y = x * 2 + 1;
    EXPECT_EQ(y.to_vector<float>(), (Floats{3, 5}));
    interleave(stream);
  }
  EXPECT_EQ(stream.statistics().launches, 2U * (1 + 10));
  EXPECT_EQ(stream.statistics().hits, 1U);
  EXPECT_EQ(stream.statistics().cached_plans, 1U);
}

TEST(StreamSettings, MaxGraphSizeClosesASegment) {
  EXPECT_EQ(after_interleaving({"fusion.max_graph_size=none"}).segments, 1U);
  EXPECT_EQ(after_interleaving({"fusion.max_graph_size=4"}).segments, 3U);
}

TEST(StreamSettings, GrowthPatienceClosesASegmentThatGainsNothing) {
  for (const auto& [settings, patience] :
       {std::pair(std::vector<std::string>(), 32U), {{"fusion.growth_patience=5"}, 5U}}) {
    const Stream stream(device(settings));
    const Value x = stream.value({2}, Floats{1, 2});
    std::vector<Value> apart;
    while (stream.statistics().segments == 0) {
      apart.push_back(-x);
    }
    EXPECT_EQ(apart.size(), 1 + patience + 1);
  }
}

TEST(StreamSettings, EachLevelOfTheLoggerAddsToTheOneBelow) {
  const Folder folder;
  const std::vector<std::string> levels{"disabled", "basic", "medium", "full"};
  const std::map<std::string, size_t> first_level{
      {"strategy: composed", 1}, {"merge:", 2},    {"split:", 2}, {"hit:", 2}, {"miss:", 2},
      {"registered:", 3},        {"rejected:", 3}, {"score:", 3}};
  for (size_t level = 0; level < levels.size(); ++level) {
    const std::string file = folder.path / levels[level];
    // Two open blocks force a split, and three allow a merge.
    for (const std::string blocks : {"2", "3"}) {
      after_interleaving({"fusion.beam_search.max_blocks=" + blocks,
                          "fusion.logger.level=" + levels[level], "fusion.logger.file=" + file},
                         2);
    }
    const std::string log = (std::ostringstream() << std::ifstream(file).rdbuf()).str();
    for (const auto& [word, first] : first_level) {
      EXPECT_EQ(log.find(word) != std::string::npos, level >= first)
          << levels[level] << " " << word;
    }
  }
  EXPECT_TRUE(fails_with("cannot write", [&] {
    device(
        {"fusion.logger.level=basic", "fusion.logger.file=" + (folder.path / "no/log").string()});
  }));
}

TEST(StreamSettings, TheLoggerPrintsOnlyIfAsked) {
  for (const bool asked : {false, true}) {
    testing::internal::CaptureStderr();
    const Stream stream(
        device({"fusion.logger.level=basic",
                asked ? "fusion.logger.stderr=true" : "fusion.logger.stderr=false"}));
    exp(stream.value({1}, Floats{0})).tensor();
    EXPECT_EQ(testing::internal::GetCapturedStderr(),
              asked ? "strategy: single, 1 ops in 1 launches: [exp]\n" : "");
  }
}

TEST(StreamSettings, AnUnknownKeyOrABadValueNamesItsLine) {
  const Folder folder;
  const std::string file = folder.path / "tenon.toml";
  setenv("TENON_CONFIG", file.c_str(), 1);
  for (const auto& [lines, error] : std::map<std::string, std::string>{
           {"[fusion.beam_search]\nmax_block = 2",
            "tenon.toml:2: there is no setting \"fusion.beam_search.max_block\"; the nearest is "
            "\"fusion.beam_search.max_blocks\""},
           {"[fusion]\n\nlogger.level = \"ful\"",
            "tenon.toml:3: fusion.logger.level is \"ful\", and must be disabled, basic, medium or "
            "full; the nearest is \"full\""},
           {"[fusion]\ngrowth_patience = 0", "tenon.toml:2: fusion.growth_patience is \"0\""},
           {"[tuning]\nbudget = -0.5", "tenon.toml:2: tuning.budget is \"-0.5\""}}) {
    std::ofstream(file) << lines;
    EXPECT_TRUE(fails_with(error, [] { return Runtime(); }));
  }
  std::ofstream(file) << "[fusion]\nmax_graph_size = 4\n[tuning]\nbudget = 0.5\naxes.rows = [1, 2]";
  EXPECT_EQ(after_interleaving({}).segments, 3U);
  unsetenv("TENON_CONFIG");
}

}  // namespace
}  // namespace tenon::test
