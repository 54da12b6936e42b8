#include "generation/session.hpp"

#include <algorithm>

#include "error.hpp"
#include "generation/compiling.hpp"
#include "generation/sampler.hpp"

namespace tenon::models {
namespace {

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

}  // namespace

Session::Session(const Context& context, const Model& model, const TenonSessionOptions& options)
    : context_(context),
      suppressed_tokens_(model.suppressed_tokens),
      cache_type_(cache_type_of(context, model, options)),
      cache_(cache_settings(context, model, options)),
      vocabulary_(model.vocabulary),
      sequences_(cache_.sequences) {
  Decoder decoder(model, cache_);
  // Decoding always comes, and most chats start with a short prompt.
  std::vector<int64_t> expected;
  for (const int64_t tokens : {1, 32}) {
    std::ranges::copy(symbols_for(tokens), std::back_inserter(expected));
  }
  executable_ = compile_model(context, decoder, cache_, options.precision, expected);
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
  Run run{sequences, tokens, rows, {}, {}, {}, {}, std::vector<Tensor>(kModelOutputs)};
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
                           i * count,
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
      last_->outputs[kLogits].read(std::span(logits + done * vocabulary_, count * vocabulary_));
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
    run.outputs[kLogits].read(std::span(logits, tokens.size() * vocabulary_));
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
  const Tensor& all = last().outputs[kLogits];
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
  run.outputs[kLikeliest].read(tokens);
  // A NaN in any layer reaches every logit, and the first NaN wins: only token 0 can hide one.
  if (std::ranges::count(tokens, 0) > 0) {
    require_numbers(run.outputs[kLogits].to_vector<float>());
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
