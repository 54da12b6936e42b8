#include "generation/session.hpp"

#include <algorithm>
#include <numeric>

#include "error.hpp"
#include "generation/sampler.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kDefaultContext = 4096;
constexpr int64_t kDefaultChunk = 512;
constexpr size_t kOutputCount = 3;
constexpr int64_t kMostSequences = 4096;

/// The inputs of a Decoder's graph, in their order. The last two exist only for several sequences.
enum Input : size_t { kTokens, kPositions, kLength, kRows, kCacheRows, kSequence, kInputCount };

/// Views start at multiples of 256 bytes.
size_t input_stride(int64_t tokens) { return (tokens + 63) / 64 * 64; }

/// The cache is as exact as the arithmetic around it. A GPU rounds to f16 unless the weights are
/// f32. A CPU keeps more bits, so there an f16 cache would cause nearly all of a model's error.
TenonType default_cache_type(const Context& context, const Model& model) {
  bool narrow = false;
  for (const auto& [name, weight] : model.weights) {
    narrow = narrow || weight.format != 0 || weight.type == TENON_TYPE_F16 ||
             weight.type == TENON_TYPE_BF16 || weight.type == TENON_TYPE_F8_E4M3;
  }
  const bool on_cpu = context.device().info->device_class == TENON_CLASS_CPU;
  return narrow && !on_cpu ? TENON_TYPE_F16 : TENON_TYPE_F32;
}

/// f16 ends at 65,504, less a margin for rounded operands, and loses digits below 2⁻¹⁴. A bound
/// is some hundreds of times the values that occur.
bool fits_f16(double peak) { return peak == 0 || (peak >= 0x1p-6 && peak <= 64000); }

/// A layer whose keys or values could leave the range of f16 keeps them in f32.
std::vector<TenonType> cache_types_of_layers(const Model& model, TenonType type) {
  std::vector<TenonType> types(model.layers.size(), type);
  for (int64_t layer = 0; layer < std::ssize(types) && type == TENON_TYPE_F16; ++layer) {
    const CachePeaks peaks = model.family.cache_peaks(model, layer);
    types[layer] =
        fits_f16(peaks.keys) && fits_f16(peaks.values) ? type : TenonType{TENON_TYPE_F32};
  }
  return types;
}

/// Among the tokens that the model does not suppress.
Value likeliest_of(const Value& logits, const Decoder& decoder) {
  const Model& model = decoder.model;
  if (model.suppressed_tokens.empty()) {
    return argmax(logits);
  }
  std::vector<float> bias(model.vocabulary);
  std::string key = "tenon:suppression";
  for (const int32_t token : model.suppressed_tokens) {
    bias[token] = -std::numeric_limits<float>::infinity();
    key += text(" ", token);
  }
  return argmax(logits + decoder.graph.constant("suppression", {model.vocabulary}, bias, key));
}

}  // namespace

Session::Session(const Context& context, const Model& model, const TenonSessionOptions& options)
    : context_(context),
      layers_(model.layers),
      suppressed_tokens_(model.suppressed_tokens),
      vocabulary_(model.vocabulary) {
  cache_type_ = options.cache_type != TENON_TYPE_NONE ? options.cache_type
                                                      : default_cache_type(context, model);
  cache_.length = options.context_length != 0 ? options.context_length
                                              : std::min(model.context_length, kDefaultContext);
  chunk_ =
      std::min(options.chunk_length != 0 ? options.chunk_length : kDefaultChunk, cache_.length);
  require(cache_type_ <= TENON_TYPE_BF16, "the cache's type must be f32, f16 or bf16");
  require(cache_.length > 0 && cache_.length <= model.context_length, "a context of ",
          cache_.length, " tokens is not possible: the model takes from 1 to ",
          model.context_length);
  require(chunk_ > 0, "a chunk cannot have ", chunk_, " tokens");

  cache_.sequences = std::max<int64_t>(options.sequence_count, 1);
  require(cache_.sequences <= kMostSequences && cache_.sequences * cache_.length <= INT32_MAX,
          "a session cannot have ", cache_.sequences, " sequences of ", cache_.length, " tokens");
  positions_.resize(cache_.sequences);

  cache_.types = cache_types_of_layers(model, cache_type_);
  Decoder decoder(model, cache_, chunk_);
  const Value logits = model.family.logits(decoder);
  decoder.graph.output("logits", logits);
  decoder.graph.output("likeliest", likeliest_of(logits, decoder));
  decoder.graph.output("states", decoder.states);
  // Decoding always comes, and most chats start with a short prompt.
  std::vector<int64_t> expected;
  for (const int64_t tokens : {1, 32}) {
    std::ranges::copy(symbols_for(tokens), std::back_inserter(expected));
  }
  try {
    executable_.emplace(context, decoder.graph, options.precision, Executable::States{}, expected);
  } catch (const Error& error) {
    if (error.status() != TENON_OUT_OF_MEMORY) {
      throw;
    }
    throw Error(
        error.status(),
        text(error.what(), ". The state is the cache, which shrinks with the context length (",
             cache_.length, ")", cache_.sequences > 1 ? " and the number of sequences" : "",
             "; the constants are the weights, which shrink by quantizing"));
  }
  inputs_ = Tensor(
      context, TENON_TYPE_I32,
      {static_cast<int64_t>(kInputCount * input_stride(std::max(chunk_, cache_.sequences)))});
  step_weight_bytes_ = decoder.step_bytes();
  cache_row_values_ = 2 * model.key_heads * model.head_size;
}

TenonSessionInfo Session::info() const {
  const int64_t position = positions_[selected_];
  uint64_t bytes = 0;
  for (size_t layer = 0; layer < layers_.size(); ++layer) {
    const int64_t window = layers_[layer].window;
    const int64_t rows = window > 0 ? std::min(window, position) : position;
    bytes += rows * cache_row_values_ * (cache_.types[layer] == TENON_TYPE_F32 ? 4 : 2);
  }
  return {sizeof(TenonSessionInfo), cache_type_, cache_.length, position,
          step_weight_bytes_,       bytes};
}

std::vector<int64_t> Session::symbols_for(int64_t tokens) const {
  return cache_.sequences > 1 ? std::vector<int64_t>{tokens, 1, 1}
                              : std::vector<int64_t>{tokens, 1};
}

Session::Run Session::sized_run(int64_t sequences, int64_t tokens, int64_t rows) const {
  Run run{sequences, tokens, rows, input_stride(sequences * tokens),
          {},        {},     {},   std::vector<Tensor>(kOutputCount)};
  const std::array<int64_t, kInputCount> sizes{tokens, tokens, 1, rows, tokens, 1};
  for (const int64_t size :
       std::span(sizes).first(cache_.sequences > 1 ? kInputCount : kCacheRows)) {
    run.inputs.push_back(inputs_.view(run.inputs.size() * run.stride * sizeof(int32_t),
                                      TENON_TYPE_I32, {sequences, size}));
  }
  run.staged.resize(kInputCount * run.stride);
  run.all_inputs = inputs_.view(0, TENON_TYPE_I32, {std::ssize(run.staged)});
  return run;
}

const Session::Run& Session::submit(std::span<const uint32_t> sequences,
                                    std::span<const int32_t> tokens, int64_t rows) {
  const int64_t count = std::ssize(tokens) / std::ssize(sequences);
  Run& run = count == 1 ? single_ : chunked_;
  last_ = nullptr;
  if (const bool same_outputs = run.sequences == std::ssize(sequences) && run.rows == rows;
      !same_outputs || run.tokens != count) {
    Run sized = sized_run(std::ssize(sequences), count, rows);
    sized.outputs = same_outputs ? run.outputs : sized.outputs;
    run = std::move(sized);
  }
  std::ranges::copy(tokens, run.staged.begin());
  for (int64_t i = 0; i < run.sequences; ++i) {
    const auto write_range = [&](Input input, int64_t size, int64_t first) {
      int32_t* own = &run.staged[input * run.stride + i * size];
      std::iota(own, own + size, static_cast<int32_t>(first));
    };
    const int64_t position = positions_[sequences[i]];
    write_range(kPositions, count, position);
    write_range(kLength, 1, position + count);
    write_range(kRows, rows, (i + 1) * count - rows);
    write_range(kCacheRows, count, sequences[i] * cache_.length + position);
    write_range(kSequence, 1, sequences[i]);
  }
  run.all_inputs.write(std::span(run.staged));
  executable_->run(run.inputs, run.outputs);
  for (const uint32_t sequence : sequences) {
    positions_[sequence] += count;
  }
  return run;
}

Session::Results Session::advance(std::span<const uint32_t> sequences,
                                  std::span<const int32_t> tokens, int64_t rows) {
  const std::vector<Tensor>& outputs = submit(sequences, tokens, rows).outputs;
  return {outputs[0], outputs[1], outputs[2]};
}

void Session::require_room(uint32_t sequence, std::span<const int32_t> tokens) const {
  require(sequence < positions_.size(), "there is no sequence ", sequence, ": the session has ",
          positions_.size());
  for (const int32_t token : tokens) {
    require(token >= 0 && token < vocabulary_, "the token id ", token,
            " is out of range: the vocabulary has ids from 0 to ", vocabulary_ - 1);
  }
  require(std::ssize(tokens) <= cache_.length - positions_[sequence],
          positions_[sequence] + std::ssize(tokens), " tokens do not fit in the context of ",
          cache_.length);
}

void Session::select(uint32_t sequence) {
  require_room(sequence, {});
  last_ = sequence == selected_ ? last_ : nullptr;
  selected_ = sequence;
}

void Session::feed(std::span<const int32_t> tokens, float* logits) {
  require_room(selected_, tokens);
  for (int64_t done = 0; done < std::ssize(tokens); done += chunk_) {
    context_.report("feeding", done, tokens.size());
    const int64_t count = std::min(std::ssize(tokens) - done, chunk_);
    last_ = &submit({&selected_, 1}, tokens.subspan(done, count), logits != nullptr ? count : 1);
    if (logits != nullptr) {
      last_->outputs[0].read(std::span(logits + done * vocabulary_, count * vocabulary_));
    }
  }
}

void Session::step(std::span<const uint32_t> sequences, std::span<const int32_t> tokens,
                   int32_t* likeliest, float* logits) {
  require(!sequences.empty(), "a step needs a sequence");
  for (size_t i = 0; i < sequences.size(); ++i) {
    require_room(sequences[i], tokens.subspan(i, 1));
    require(std::ranges::count(sequences.first(i), sequences[i]) == 0, "the sequence ",
            sequences[i], " is named twice");
  }
  const Run& run = submit(sequences, tokens, 1);
  if (logits != nullptr) {
    run.outputs[0].read(std::span(logits, tokens.size() * vocabulary_));
  }
  if (likeliest != nullptr) {
    read_likeliest(run, {likeliest, tokens.size()});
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

void Session::suppress(std::span<float> logits) const {
  for (const int32_t token : suppressed_tokens_) {
    logits[token] = -std::numeric_limits<float>::infinity();
  }
}

int32_t Session::likeliest() const {
  int32_t token = 0;
  std::vector<int32_t> all(last().rows > 1 ? last().rows : 0);
  read_likeliest(last(), all.empty() ? std::span(&token, 1) : all);
  return all.empty() ? token : all.back();
}

void Session::read_likeliest(const Run& run, std::span<int32_t> tokens) {
  run.outputs[1].read(tokens);
  // A NaN in any layer reaches every logit, and the first NaN wins: only token 0 can hide one.
  if (std::ranges::count(tokens, 0) > 0) {
    require_numbers(run.outputs[0].to_vector<float>());
  }
}

void Session::rewind(int64_t position) {
  int64_t& held = positions_[selected_];
  require(position >= 0 && position <= held, "the session cannot go back to position ", position,
          " from ", held);
  last_ = position == held ? last_ : nullptr;
  held = position;
}

}  // namespace tenon::models
