// causal_convolution and linear_attention, against loops over the tokens.
#include "core/devices.hpp"

namespace tenon::test {
namespace {

using Recurrences = WholeAndInParts;
INSTANTIATE_TEST_SUITE_P(, Recurrences, Recurrences::devices(), Recurrences::name);

constexpr int64_t kSlots = 4;

/// One run of a batch of sequences.
struct Turn {
  int64_t tokens;
  Ints sources;
  Ints targets;

  int64_t sequences() const { return std::ssize(sources); }
};

/// Sequences start, go on in place, leave a snapshot, and return to it without storing.
std::vector<Turn> turns() {
  return {{5, {-1, -1}, {2, 0}},
          {1, {0, 2}, {0, 2}},
          {19, {2}, {3}},
          {2, {2, 3, kSlots}, {-1, 3, 1}},
          {1, {2}, {2}}};
}

/// Calls `advance(sequence, state)` on a copy of each source slot, and stores that in its target.
template <class Advance>
void take_turn(const Turn& turn, Floats& slots, Advance advance) {
  const int64_t size = std::ssize(slots) / kSlots;
  for (int64_t sequence = 0; sequence < turn.sequences(); ++sequence) {
    std::vector<double> state(size);
    if (const int64_t source = turn.sources[sequence]; source >= 0 && source < kSlots) {
      std::copy_n(slots.begin() + source * size, size, state.begin());
    }
    advance(sequence, state);
    if (const int64_t target = turn.targets[sequence]; target >= 0) {
      std::ranges::copy(state, slots.begin() + target * size);
    }
  }
}

TEST_P(Recurrences, AConvolutionGoesOnFromTheRowsInItsState) {
  constexpr int64_t kChannels = 6;
  constexpr int64_t kTaps = 3;
  constexpr int64_t kDilation = 2;
  constexpr int64_t kKept = (kTaps - 1) * kDilation;
  const Floats weights = noise(kChannels * kTaps);
  const Dim batch = graph.symbol("batch", 1, 3);
  const Value input = graph.input("x", kF32, {batch, graph.symbol("tokens", 1, 20), kChannels});
  const StateSlots lists{graph.input("sources", kI32, {batch}),
                         graph.input("targets", kI32, {batch})};
  graph.output("y", causal_convolution(input, graph.constant("w", {kChannels, kTaps}, weights),
                                       graph.state("state", kF32, {kSlots, kKept, kChannels}),
                                       lists, kDilation));
  Executable executable(context, graph);

  Floats slots(kSlots * kKept * kChannels);
  unsigned seed = 1;
  for (const Turn& turn : turns()) {
    const Floats x = noise(turn.sequences() * turn.tokens * kChannels, ++seed);
    Floats expected;
    take_turn(turn, slots, [&](int64_t sequence, std::vector<double>& rows) {
      for (int64_t token = 0; token < turn.tokens; ++token) {
        const auto row = x.begin() + (sequence * turn.tokens + token) * kChannels;
        rows.insert(rows.end(), row, row + kChannels);
        for (int64_t channel = 0; channel < kChannels; ++channel) {
          double sum = 0;
          for (int64_t tap = 0; tap < kTaps; ++tap) {
            sum += weights[channel * kTaps + tap] * rows[tap * kDilation * kChannels + channel];
          }
          expected.push_back(static_cast<float>(sum));
        }
        rows.erase(rows.begin(), rows.begin() + kChannels);
      }
    });
    const std::vector<Tensor> got =
        executable({Tensor(context, {turn.sequences(), turn.tokens, kChannels}, x),
                    Tensor(context, {turn.sequences()}, turn.sources),
                    Tensor(context, {turn.sequences()}, turn.targets)});
    EXPECT_TRUE(near(got[0].to_vector<float>(), expected));
    EXPECT_EQ(executable.state("state").to_vector<float>(), slots);
  }
}

void expect_linear_attention(const Context& context, bool corrects, bool interleaved) {
  constexpr int64_t kGroups = 2;
  constexpr int64_t kHeads = 6;
  constexpr int64_t kKey = 5;
  constexpr int64_t kValue = 3;
  const Graph graph;
  const Dim batch = graph.symbol("batch", 1, 3);
  const Dim tokens = graph.symbol("tokens", 1, 20);
  const Value queries = graph.input("q", kF32, {batch, tokens, kGroups, kKey});
  const Value keys = graph.input("k", kF32, {batch, tokens, kGroups, kKey});
  const Value values = graph.input("v", kF32, {batch, tokens, kHeads, kValue});
  const Value decays = graph.input("log_decay", kF32, {batch, tokens, kHeads});
  const Value betas = graph.input("beta", kF32, {batch, tokens, kHeads});
  const StateSlots lists{graph.input("sources", kI32, {batch}),
                         graph.input("targets", kI32, {batch})};
  graph.output("y", linear_attention(queries, keys, values, decays,
                                     graph.state("state", kF32, {kSlots, kHeads, kValue, kKey}),
                                     {corrects ? betas : Value(), lists, interleaved}));
  Executable executable(context, graph);

  Floats slots(kSlots * kHeads * kValue * kKey);
  unsigned seed = 1;
  for (const Turn& turn : turns()) {
    const int64_t rows = turn.sequences() * turn.tokens;
    const Floats q = noise(rows * kGroups * kKey, ++seed);
    const Floats k = noise(rows * kGroups * kKey, ++seed);
    const Floats v = noise(rows * kHeads * kValue, ++seed);
    Floats log_decay = noise(rows * kHeads, ++seed);
    Floats beta = noise(rows * kHeads, ++seed);
    std::ranges::for_each(log_decay, [](float& x) { x = x > 0.9 ? -INFINITY : -x * x; });
    std::ranges::for_each(beta, [](float& x) { x = std::abs(x) / 2; });
    Floats expected;
    take_turn(turn, slots, [&](int64_t sequence, std::vector<double>& state) {
      for (int64_t i = 0; i < turn.tokens * kHeads * kValue; ++i) {
        const int64_t element = sequence * turn.tokens * kHeads * kValue + i;
        const int64_t gate = element / kValue;
        const int64_t group = interleaved ? gate % kGroups : gate % kHeads / (kHeads / kGroups);
        const int64_t key = (gate / kHeads * kGroups + group) * kKey;
        const std::span<double> row = std::span(state).subspan(i % (kHeads * kValue) * kKey, kKey);
        double recalled = 0;
        for (int64_t j = 0; j < kKey; ++j) {
          row[j] *= std::exp(log_decay[gate]);
          recalled += row[j] * k[key + j];
        }
        const double update = corrects ? beta[gate] * (v[element] - recalled) : v[element];
        double result = 0;
        for (int64_t j = 0; j < kKey; ++j) {
          row[j] += update * k[key + j];
          result += row[j] * q[key + j];
        }
        expected.push_back(static_cast<float>(result));
      }
    });
    const int64_t count = turn.sequences();
    const std::vector<Tensor> got = executable(
        {Tensor(context, {count, turn.tokens, kGroups, kKey}, q),
         Tensor(context, {count, turn.tokens, kGroups, kKey}, k),
         Tensor(context, {count, turn.tokens, kHeads, kValue}, v),
         Tensor(context, {count, turn.tokens, kHeads}, log_decay),
         Tensor(context, {count, turn.tokens, kHeads}, beta),
         Tensor(context, {count}, turn.sources), Tensor(context, {count}, turn.targets)});
    EXPECT_TRUE(near(got[0].to_vector<float>(), expected));
    EXPECT_TRUE(near(executable.state("state").to_vector<float>(), slots));
  }
}

TEST_P(Recurrences, WithBetaLinearAttentionIsTheDeltaRule) {
  expect_linear_attention(context, true, false);
}

TEST_P(Recurrences, WithoutBetaItIsAScanAndItsHeadsMayBeInterleaved) {
  expect_linear_attention(context, false, true);
}

TEST_P(Recurrences, TheDeltaRuleStaysAccurateWhenAKeyRepeats) {
  constexpr int64_t kTokens = 70;
  const Floats v = noise(kTokens);
  const Value ones = graph.constant("ones", {1, kTokens, 1, 1}, Floats(kTokens, 1));
  const Value beta = reshape(ones, {1, kTokens, 1});
  // Each token replaces all that the one key has stored.
  const Value y = linear_attention(ones, ones, graph.constant("v", {1, kTokens, 1, 1}, v), beta * 0,
                                   graph.state("state", kF32, {1, 1, 1, 1}), {beta});
  EXPECT_TRUE(near(evaluate(context, y), v));
}

TEST(RecurrentOps, NameWhatTheyRefuse) {
  const Graph graph;
  const Value x = graph.input("x", kF32, {2, 3, 4});
  const Value weights = graph.input("weights", kF32, {4, 4});
  const Value state = graph.state("state", kF32, {2, 3, 4});
  EXPECT_TRUE(
      fails_with("third input must be a state", [&] { causal_convolution(x, weights, x); }));
  EXPECT_TRUE(
      fails_with("(taps - 1) * dilation", [&] { causal_convolution(x, weights, state, {}, 2); }));
  EXPECT_TRUE(fails_with("dilation must be positive",
                         [&] { causal_convolution(x, weights, state, {}, 0); }));
  EXPECT_TRUE(fails_with("a slot for each sequence",
                         [&] { causal_convolution(x, weights, slice(state, 0, 0, 1)); }));
  const Value q = reshape(x, {2, 3, 2, 2});
  const Value decay = slice(x, 2, 0, 2);
  const Value halves = graph.state("halves", TENON_TYPE_F16, {2, 2, 2, 2});
  EXPECT_TRUE(fails_with("must be an f32", [&] { linear_attention(q, q, q, decay, halves); }));
  EXPECT_TRUE(fails_with("log decay must be", [&] { linear_attention(q, q, q, x, halves); }));
}

}  // namespace
}  // namespace tenon::test
