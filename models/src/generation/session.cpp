#include "generation/session.hpp"

#include <algorithm>
#include <numeric>

#include "error.hpp"
#include "generation/sampler.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kDefaultContext = 4096;
constexpr int64_t kDefaultChunk = 512;
constexpr size_t kInputCount = 4;

/// Views start at multiples of 256 bytes.
size_t input_stride(int64_t tokens) { return (tokens + 63) / 64 * 64; }

/// The cache is as exact as the arithmetic around it: a CPU rounds nothing unless weights are
/// quantized, and no device does with f32 weights.
TenonType default_cache_type(const Context& context, const Model& model) {
  bool quantized = false;
  bool narrow = false;
  for (const auto& [name, weight] : model.weights) {
    quantized = quantized || weight.format != 0;
    narrow = narrow || weight.type == TENON_TYPE_F16 || weight.type == TENON_TYPE_BF16;
  }
  const bool on_cpu = context.device().info->device_class == TENON_CLASS_CPU;
  return quantized || (narrow && !on_cpu) ? TENON_TYPE_F16 : TENON_TYPE_F32;
}

}  // namespace

Session::Session(const Context& context, const Model& model, const TenonSessionOptions& options)
    : layers_(model.layers), vocabulary_(model.vocabulary) {
  cache_.type = options.cache_type != TENON_TYPE_NONE ? options.cache_type
                                                      : default_cache_type(context, model);
  cache_.length = options.context_length != 0 ? options.context_length
                                              : std::min(model.context_length, kDefaultContext);
  chunk_ =
      std::min(options.chunk_length != 0 ? options.chunk_length : kDefaultChunk, cache_.length);
  require(cache_.type <= TENON_TYPE_BF16, "the cache's type must be f32, f16 or bf16");
  require(cache_.length > 0 && cache_.length <= model.context_length, "a context of ",
          cache_.length, " tokens is not possible: the model takes from 1 to ",
          model.context_length);
  require(chunk_ > 0, "a chunk cannot have ", chunk_, " tokens");

  Decoder decoder(model, cache_, chunk_);
  const Value logits = model.family.logits(decoder);
  decoder.graph.output("logits", logits);
  decoder.graph.output("likeliest", argmax(logits));
  executable_.emplace(context, decoder.graph, options.precision);
  inputs_ =
      Tensor(context, TENON_TYPE_I32, {static_cast<int64_t>(kInputCount * input_stride(chunk_))});
  step_weight_bytes_ = decoder.step_bytes();
  cache_row_bytes_ =
      2 * model.key_heads * model.head_size * (cache_.type == TENON_TYPE_F32 ? 4 : 2);
}

TenonSessionInfo Session::info() const {
  uint64_t rows = 0;
  for (const LayerSettings& layer : layers_) {
    rows += layer.window > 0 ? std::min(layer.window, position_) : position_;
  }
  return {sizeof(TenonSessionInfo), cache_.type, cache_.length, position_, step_weight_bytes_,
          rows * cache_row_bytes_};
}

void Session::submit(std::span<const int32_t> tokens, int64_t rows) {
  const int64_t count = std::ssize(tokens);
  Run& run = count == 1 ? single_ : chunked_;
  last_ = nullptr;
  if (run.tokens != count || run.rows != rows) {
    Run sized{count,
              rows,
              input_stride(count),
              {},
              {},
              {},
              run.rows == rows ? run.outputs : std::vector<Tensor>(2)};
    sized.staged.resize(kInputCount * sized.stride);
    sized.all_inputs = inputs_.view(0, TENON_TYPE_I32, {std::ssize(sized.staged)});
    for (const int64_t size : {count, count, int64_t{1}, rows}) {
      sized.inputs.push_back(inputs_.view(sized.inputs.size() * sized.stride * sizeof(int32_t),
                                          TENON_TYPE_I32, {size}));
    }
    run = std::move(sized);
  }
  const auto input = [&](size_t number) { return &run.staged[number * run.stride]; };
  std::ranges::copy(tokens, input(0));
  std::iota(input(1), input(1) + count, position_);
  *input(2) = static_cast<int32_t>(position_ + count);
  std::iota(input(3), input(3) + rows, count - rows);
  run.all_inputs.write(std::span(run.staged));
  executable_->run(run.inputs, run.outputs);
  position_ += count;
  last_ = &run;
}

void Session::feed(std::span<const int32_t> tokens, float* logits) {
  for (const int32_t token : tokens) {
    require(token >= 0 && token < vocabulary_, "the token id ", token,
            " is out of range: the vocabulary has ids from 0 to ", vocabulary_ - 1);
  }
  require(std::ssize(tokens) <= cache_.length - position_, position_ + std::ssize(tokens),
          " tokens do not fit in the context of ", cache_.length);
  while (!tokens.empty()) {
    const int64_t count = std::min(std::ssize(tokens), chunk_);
    submit(tokens.first(count), logits != nullptr ? count : 1);
    tokens = tokens.subspan(count);
    if (logits != nullptr) {
      last().outputs[0].read(std::span(logits, count * vocabulary_));
      logits += count * vocabulary_;
    }
  }
}

const Session::Run& Session::last() const {
  if (last_ == nullptr) {
    throw Error(TENON_INVALID_ARGUMENT, "there are no logits yet: feed a token first");
  }
  return *last_;
}

void Session::read_logits(std::span<float> logits) const {
  const Tensor& all = last().outputs[0];
  if (last().rows == 1) {
    all.read(logits);
  } else {
    std::ranges::copy(std::span<const float>(all.to_vector<float>()).last(vocabulary_),
                      logits.begin());
  }
}

int32_t Session::likeliest() const {
  int32_t token = 0;
  if (last().rows > 1) {
    token = last().outputs[1].to_vector<int32_t>().back();
  } else {
    last().outputs[1].read(std::span(&token, 1));
  }
  // A NaN in any layer reaches every logit, and the first NaN wins: only token 0 can hide one.
  if (token == 0) {
    std::vector<float> logits(vocabulary_);
    read_logits(logits);
    require_numbers(logits);
  }
  return token;
}

void Session::rewind(int64_t position) {
  require(position >= 0 && position <= position_, "the session cannot go back to position ",
          position, " from ", position_);
  last_ = position == position_ ? last_ : nullptr;
  position_ = position;
}

}  // namespace tenon::models
