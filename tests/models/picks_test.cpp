// The sampling kernels, on every device that runs them, against the host's picks. Python's tests
// hold those against transformers.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>

#include "sampling/batch_sampler.hpp"
#include "tenon/tenon.hpp"

namespace tenon::models {
namespace {

/// Rows of logits, each with a pick of its own.
class Batch {
 public:
  Batch(int64_t vocabulary, uint64_t seed) : vocabulary_(vocabulary), random_(seed) {}

  std::span<float> add(const Pick& pick, float spread) {
    picks.push_back(pick);
    std::normal_distribution<float> normal(0, spread);
    std::generate_n(std::back_inserter(logits), vocabulary_, [&] { return normal(random_); });
    return std::span(logits).last(vocabulary_);
  }

  void add_any() {
    Pick pick;
    pick.settings = {.temperature = any({0.0, 0.05, 0.7, 1.0, 2.0, 1000.0}),
                     .top_k = any<int64_t>({0, 0, 1, 2, 40, 1000, 1'000'000}),
                     .top_p = any({1.0, 1.0, 0.0, 0.3, 0.9, 0.99}),
                     .min_p = any({0.0, 0.0, 0.05, 1.0})};
    pick.draw = std::uniform_real_distribution<double>()(random_);
    pick.adjustments = any_adjustments(any({0, 1, 700}));
    if (any({true, false})) {
      std::vector<uint32_t>& mask = masks_.emplace_back((vocabulary_ + 31) / 32);
      std::ranges::generate(mask, [&] { return random_() & random_(); });
      mask[0] |= 1U;
      pick.mask = mask;
    }
    const std::span<float> row = add(pick, any({0.5F, 3.0F}));
    if (any({true, false, false})) {  // as coarse as bf16, with many ties
      std::ranges::transform(row, row.begin(), [](float each) { return std::round(each * 8) / 8; });
    }
  }

  std::vector<int32_t> on(BatchSampler& sampler, const Context& context) const {
    return sampler.pick(Tensor(context, {std::ssize(picks), vocabulary_}, logits), picks);
  }

  /// A device rounds probabilities to 2⁻³⁰, and may count near ties as ties. So its token is the
  /// host's for a draw that is nearly the same.
  void expect_as_on_host(const std::vector<int32_t>& tokens) const {
    constexpr double kShift = 2e-4;
    for (size_t row = 0; row < picks.size(); ++row) {
      const auto on_host = [&](double shift) {
        Pick pick = picks[row];
        pick.draw = std::clamp(pick.draw + shift, 0.0, 1.0);
        return pick_on_host(std::span(logits).subspan(row * vocabulary_, vocabulary_), pick);
      };
      const SamplingSettings& settings = picks[row].settings;
      SCOPED_TRACE(testing::Message() << "row " << row << ": " << settings.temperature << ", "
                                      << settings.top_k << ", " << settings.top_p);
      EXPECT_GE(tokens[row], on_host(-kShift));
      EXPECT_LE(tokens[row], on_host(kShift));
    }
  }

  std::vector<float> logits;
  std::vector<Pick> picks;

 private:
  template <class Item>
  Item any(std::initializer_list<Item> items) {
    return items.begin()[random_() % items.size()];
  }

  std::span<const Adjustment> any_adjustments(int64_t count) {
    std::vector<Adjustment>& all = adjustments_.emplace_back();
    for (int32_t token = 1; token < vocabulary_; ++token) {
      if (static_cast<int64_t>(random_() % vocabulary_) < count) {
        all.push_back({token, any({0.0F, 9.0F, -INFINITY}), any({1.0F, 1.25F}), any({0.0F, 0.5F})});
      }
    }
    return all;
  }

  int64_t vocabulary_;
  std::mt19937_64 random_;
  std::deque<std::vector<Adjustment>> adjustments_;
  std::deque<std::vector<uint32_t>> masks_;
};

void on_each_device(const std::function<void(const Context&)>& test) {
  const Runtime runtime;
  bool ran = false;
  for (const TenonDeviceEntry& device : runtime.devices()) {
    const Context context(runtime, device.id);
    if (BatchSampler(context, 1, 1, 0).on_device()) {
      SCOPED_TRACE(device.id);
      test(context);
      ran = true;
    }
  }
  if (!ran) {
    GTEST_SKIP() << "it needs a GPU or a software driver";
  }
}

TEST(Picks, AreTheHostsForAnySettings) {
  constexpr int64_t kRows = 16;
  on_each_device([](const Context& context) {
    const bool real = context.device().info->device_class != TENON_CLASS_SOFTWARE;
    for (const int64_t vocabulary :
         real ? std::vector<int64_t>{33, 50'257, 262'400} : std::vector<int64_t>{5001}) {
      BatchSampler sampler(context, vocabulary, kRows, 1024);
      for (uint64_t seed = 0; seed < 12; ++seed) {
        Batch batch(vocabulary, seed);
        while (std::ssize(batch.picks) < kRows - static_cast<int64_t>(seed / 4)) {
          batch.add_any();
        }
        const std::vector<int32_t> tokens = batch.on(sampler, context);
        batch.expect_as_on_host(tokens);
        EXPECT_EQ(batch.on(sampler, context), tokens);
      }
    }
  });
}

TEST(Picks, HoldAtTheEdgesOfLogitsAndDraws) {
  on_each_device([](const Context& context) {
    constexpr int64_t kVocabulary = 5001;
    const Pick warm{.settings = {.temperature = 1}, .adjustments = {}, .mask = {}, .draw = 0.5};
    const std::vector<uint32_t> nothing(kVocabulary / 32 + 1);
    Batch batch(kVocabulary, 0);
    batch.add(warm, 1)[4000] = NAN;
    batch.add(warm, 1)[5000] = INFINITY;
    std::ranges::fill(batch.add(warm, 1), -INFINITY);
    batch.add({warm.settings, {}, nothing, 0.5}, 1);
    std::ranges::fill(batch.add({{}, {}, {}, 0.9}, 1).subspan(2000), 50.0F);
    std::ranges::fill(batch.add({warm.settings, {}, {}, 0}, 1).subspan(3000, 5), 50.0F);
    std::ranges::fill(batch.add({warm.settings, {}, {}, 1 - 0x1p-53}, 1).subspan(3000, 5), 50.0F);
    BatchSampler sampler(context, kVocabulary, 16, 1024);
    const std::vector<int32_t> tokens = batch.on(sampler, context);
    EXPECT_EQ(tokens, (std::vector<int32_t>{kNotNumbers, 5000, kNoneAllowed, kNoneAllowed, 2000,
                                            3000, 3004}));
    batch.expect_as_on_host(tokens);
  });
}

TEST(Picks, TakeMoreAdjustmentsThanUsual) {
  on_each_device([](const Context& context) {
    std::vector<Adjustment> all_but_one;
    for (int32_t token = 0; token < 5001; ++token) {
      all_but_one.push_back({token, token == 1234 ? 0 : -INFINITY});
    }
    Batch batch(5001, 0);
    batch.add({{.temperature = 1}, all_but_one, {}, 0.5}, 1);
    BatchSampler sampler(context, 5001, 16, 8);
    EXPECT_EQ(batch.on(sampler, context)[0], 1234);
  });
}

}  // namespace
}  // namespace tenon::models
