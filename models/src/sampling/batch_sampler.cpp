#include "sampling/batch_sampler.hpp"

#include <cstring>

#include "sampling/kernels.hpp"

namespace tenon::models {
namespace {

template <class Item>
constexpr int64_t kWordsOf = sizeof(Item) / sizeof(int32_t);

/// Returns where the items start.
template <class Item>
int32_t append_words(std::vector<int32_t>& words, std::span<const Item> items) {
  const auto start = static_cast<int32_t>(words.size());
  words.resize(words.size() + items.size() * kWordsOf<Item>);
  std::ranges::copy(std::as_bytes(items),
                    std::as_writable_bytes(std::span(words).subspan(start)).begin());
  return start;
}

}  // namespace

BatchSampler::BatchSampler(Context context, int64_t vocabulary, int64_t most_rows,
                           int64_t usual_adjustments)
    : context_(std::move(context)),
      vocabulary_(vocabulary),
      most_rows_(most_rows),
      word_capacity_(most_rows * (kWordsOf<DevicePick> + vocabulary / 32 + 1 +
                                  std::min(usual_adjustments, vocabulary) * kWordsOf<Adjustment>)) {
}

bool BatchSampler::on_device() const {
  const TenonDeviceInfo& device = *context_.device().info;
  return device.device_class != TENON_CLASS_CPU && runs_sampling_kernels(device);
}

void BatchSampler::submit(const Tensor& logits, std::span<const Pick> picks) {
  if (!on_device()) {
    const std::vector<float> rows = logits.to_vector<float>();
    picked_on_host_.clear();
    for (const Pick& pick : picks) {
      picked_on_host_.push_back(pick_on_host(
          std::span(rows).subspan(picked_on_host_.size() * vocabulary_, vocabulary_), pick));
    }
    return;
  }
  stage(picks);
  if (std::ssize(staged_) > word_capacity_) {
    word_capacity_ = 2 * std::ssize(staged_);
    executable_.reset();
  }
  if (!executable_) {
    compile();
  }
  tokens_ = all_tokens_.view(0, TENON_TYPE_I32, {std::ssize(picks)});
  words_.view(0, TENON_TYPE_I32, {std::ssize(staged_)}).write(std::span(staged_));
  executable_->run(std::array{logits, words_}, {&tokens_, 1});
}

std::vector<int32_t> BatchSampler::tokens() const {
  return on_device() ? tokens_.to_vector<int32_t>() : picked_on_host_;
}

void BatchSampler::prepare(int64_t rows) {
  if (!on_device()) {
    return;
  }
  if (!executable_) {
    compile();
  }
  executable_->plan({rows});
}

void BatchSampler::stage(std::span<const Pick> picks) {
  staged_.resize(picks.size() * kWordsOf<DevicePick>);
  for (size_t row = 0; row < picks.size(); ++row) {
    const Pick& pick = picks[row];
    DevicePick header = DevicePick::of(pick);
    header.adjustments_start = append_words(staged_, pick.adjustments);
    header.adjustments_end = static_cast<int32_t>(staged_.size());
    header.mask_start = pick.mask.empty() ? 0 : append_words(staged_, pick.mask);
    std::memcpy(&staged_[row * kWordsOf<DevicePick>], &header, sizeof header);
  }
}

void BatchSampler::compile() {
  const Graph graph;
  const Dim rows = graph.symbol("rows", 1, most_rows_);
  const Value logits = graph.input("logits", TENON_TYPE_F32, {rows, vocabulary_});
  const Value words = graph.input("picks", TENON_TYPE_I32, {word_capacity_});
  graph.output("tokens", picked_tokens(logits, words, most_rows_, *context_.device().info));
  words_ = Tensor(context_, TENON_TYPE_I32, {word_capacity_});
  all_tokens_ = Tensor(context_, TENON_TYPE_I32, {most_rows_});
  executable_.emplace(context_, graph);
}

}  // namespace tenon::models
