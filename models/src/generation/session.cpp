#include "generation/session.hpp"

#include <algorithm>

#include "error.hpp"
#include "generation/sampler.hpp"
#include "layers/peaks.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kDefaultContext = 4096;
constexpr int64_t kDefaultChunk = 512;
constexpr size_t kOutputCount = 3;
constexpr int64_t kMostSequences = 4096;

/// Views start at multiples of 256 bytes.
int64_t padded_input(int64_t count) { return (count + 63) / 64 * 64; }

Shape shape_of(const RunInput& input, int64_t sequences, int64_t tokens, int64_t rows) {
  using enum RunInput::Extent;
  Shape shape{sequences, input.extent == EachToken ? tokens : input.extent == EachRow ? rows : 1};
  if (input.width != 1) {
    shape.push_back(input.width);
  }
  return shape;
}

/// A run has a chunk of one sequence, or one token of each.
int64_t room_for(const std::vector<RunInput>& inputs, const CacheSettings& cache) {
  int64_t count = 0;
  for (const RunInput& input : inputs) {
    const int64_t chunk = shape_of(input, 1, cache.chunk, cache.chunk)[1];
    count += padded_input(std::max(chunk, cache.sequences) * input.width);
  }
  return count;
}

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
    const CachePeaks peaks = cache_peaks(model, layer);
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
      suppressed_tokens_(model.suppressed_tokens),
      vocabulary_(model.vocabulary) {
  cache_type_ = options.cache_type != TENON_TYPE_NONE ? options.cache_type
                                                      : default_cache_type(context, model);
  cache_.length = options.context_length != 0 ? options.context_length
                                              : std::min(model.context_length, kDefaultContext);
  cache_.chunk =
      std::min(options.chunk_length != 0 ? options.chunk_length : kDefaultChunk, cache_.length);
  require(cache_type_ <= TENON_TYPE_BF16, "the cache's type must be f32, f16 or bf16");
  require(cache_.length > 0 && cache_.length <= model.context_length, "a context of ",
          cache_.length, " tokens is not possible: the model takes from 1 to ",
          model.context_length);
  require(cache_.chunk > 0, "a chunk cannot have ", cache_.chunk, " tokens");

  cache_.sequences = std::max<int64_t>(options.sequence_count, 1);
  require(cache_.sequences <= kMostSequences && cache_.sequences * cache_.length <= INT32_MAX,
          "a session cannot have ", cache_.sequences, " sequences of ", cache_.length, " tokens");
  sequences_.resize(cache_.sequences);
  cache_.slots = Snapshots::slot_count(cache_.sequences);

  cache_.types = cache_types_of_layers(model, cache_type_);
  Decoder decoder(model, cache_);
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
  run_inputs_ = decoder.inputs.all();
  inputs_ = Tensor(context, TENON_TYPE_I32, {room_for(run_inputs_, cache_)});
  step_weight_bytes_ = decoder.step_bytes();
  layout_ = decoder.caches.layout();
  if (layout_.recurrent_bytes > 0) {
    snapshots_.emplace(cache_.sequences);
  }
}

TenonSessionInfo Session::info() const {
  const int64_t position = sequences_[selected_].position();
  return {sizeof(TenonSessionInfo),    cache_type_, cache_.length, position, step_weight_bytes_,
          layout_.step_bytes(position)};
}

std::vector<int64_t> Session::symbols_for(int64_t tokens) const {
  return cache_.sequences > 1 ? std::vector<int64_t>{tokens, 1, 1}
                              : std::vector<int64_t>{tokens, 1};
}

Session::Run Session::sized_run(int64_t sequences, int64_t tokens, int64_t rows) const {
  Run run{sequences, tokens, rows, {}, {}, {}, {}, std::vector<Tensor>(kOutputCount)};
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (const RunInput& input : run_inputs_) {
    const Shape shape = shape_of(input, sequences, tokens, rows);
    const int64_t first = std::ssize(run.staged);
    ranges.emplace_back(first, sequences * shape[1] * input.width);
    run.inputs.push_back(inputs_.view(first * sizeof(int32_t), TENON_TYPE_I32, shape));
    run.staged.resize(first + padded_input(ranges.back().second));
  }
  for (const auto& [first, count] : ranges) {
    run.staged_inputs.push_back(std::span(run.staged).subspan(first, count));
  }
  run.all_inputs = inputs_.view(0, TENON_TYPE_I32, {std::ssize(run.staged)});
  return run;
}

const Session::Run& Session::execute(std::span<const uint32_t> sequences,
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
  const std::vector<Snapshots::Move> moves = snapshots_
                                                 ? snapshots_->plan(sequences, count)
                                                 : std::vector<Snapshots::Move>(sequences.size());
  for (int64_t i = 0; i < run.sequences; ++i) {
    Sequence& sequence = sequences_[sequences[i]];
    // Even a run that fails may have overwritten the oldest rows of the rings.
    sequence.earliest =
        std::max(sequence.earliest, layout_.earliest_position(sequence.held + count));
    const SequenceRun part{i,
                           sequences[i],
                           std::span(sequence.tokens).first(sequence.held),
                           tokens.subspan(i * count, count),
                           rows,
                           moves[i].source,
                           moves[i].target};
    for (size_t input = 0; input < run_inputs_.size(); ++input) {
      const size_t each = run.staged_inputs[input].size() / sequences.size();
      run_inputs_[input].fill(part, run.staged_inputs[input].subspan(i * each, each));
    }
  }
  run.all_inputs.write(std::span(run.staged));
  try {
    executable_->run(run.inputs, run.outputs);
  } catch (...) {
    // A state that is updated in place may have taken the tokens in only some of the layers.
    for (size_t i = 0; i < sequences.size(); ++i) {
      if (snapshots_ && moves[i].source == moves[i].target) {
        fall_back(sequences[i], sequences_[sequences[i]].held - 1);
      }
    }
    throw;
  }
  if (snapshots_) {
    snapshots_->commit(sequences, moves, count);
  }
  for (const uint32_t sequence : sequences) {
    sequences_[sequence].held += count;
  }
  return run;
}

void Session::fall_back(uint32_t sequence, int64_t position) {
  Sequence& own = sequences_[sequence];
  own.held = resumable(sequence, position);
  own.earliest = own.held > 0 ? own.earliest : 0;
  if (snapshots_) {
    snapshots_->restore(sequence, own.held);
  }
}

void Session::catch_up(uint32_t sequence) {
  const Sequence& own = sequences_[sequence];
  const int64_t start = own.held;
  if (start == own.position()) {
    return;
  }
  while (own.held < own.position()) {
    context_.report("feeding", own.held - start, own.position() - start);
    const int64_t count = std::min(own.position() - own.held, cache_.chunk);
    execute({&sequence, 1}, std::span(own.tokens).subspan(own.held, count), 1);
  }
  // The state stays as a snapshot, so another failure does not undo this work.
  if (snapshots_) {
    snapshots_->restore(sequence, own.held);
  }
  context_.finish();
}

const Session::Run& Session::submit(std::span<const uint32_t> sequences,
                                    std::span<const int32_t> tokens, int64_t rows) {
  for (const uint32_t sequence : sequences) {
    catch_up(sequence);
  }
  const Run& run = execute(sequences, tokens, rows);
  for (int64_t i = 0; i < run.sequences; ++i) {
    std::ranges::copy(tokens.subspan(i * run.tokens, run.tokens),
                      std::back_inserter(sequences_[sequences[i]].tokens));
  }
  return run;
}

Session::Results Session::advance(std::span<const uint32_t> sequences,
                                  std::span<const int32_t> tokens, int64_t rows) {
  const std::vector<Tensor>& outputs = submit(sequences, tokens, rows).outputs;
  return {outputs[0], outputs[1], outputs[2]};
}

void Session::require_room(uint32_t sequence, std::span<const int32_t> tokens) const {
  require(sequence < sequences_.size(), "there is no sequence ", sequence, ": the session has ",
          sequences_.size());
  for (const int32_t token : tokens) {
    require(token >= 0 && token < vocabulary_, "the token id ", token,
            " is out of range: the vocabulary has ids from 0 to ", vocabulary_ - 1);
  }
  require(std::ssize(tokens) <= cache_.length - sequences_[sequence].position(),
          sequences_[sequence].position() + std::ssize(tokens),
          " tokens do not fit in the context of ", cache_.length);
}

void Session::select(uint32_t sequence) {
  require_room(sequence, {});
  last_ = sequence == selected_ ? last_ : nullptr;
  selected_ = sequence;
}

void Session::feed(std::span<const int32_t> tokens, float* logits) {
  require_room(selected_, tokens);
  for (int64_t done = 0; done < std::ssize(tokens); done += cache_.chunk) {
    context_.report("feeding", done, tokens.size());
    const int64_t count = std::min(std::ssize(tokens) - done, cache_.chunk);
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

int64_t Session::resumable(uint32_t sequence, int64_t position) const {
  position = std::min(position, sequences_[sequence].held);
  const int64_t held = snapshots_ ? snapshots_->latest(sequence, position) : position;
  return held >= sequences_[sequence].earliest ? held : 0;
}

void Session::rewind(int64_t position) {
  Sequence& sequence = sequences_[selected_];
  require(position >= 0 && position <= sequence.position(),
          "the session cannot go back to position ", position, " from ", sequence.position());
  if (position < sequence.position()) {
    last_ = nullptr;
    sequence.tokens.resize(position);
    fall_back(selected_, position);
  }
  catch_up(selected_);
}

}  // namespace tenon::models
