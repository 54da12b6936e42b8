#include "engine/runner.hpp"

#include <algorithm>
#include <numeric>

#include "engine/sizing.hpp"

namespace tenon::models {
namespace {

/// Views start at multiples of 256 bytes.
constexpr int64_t kViewWords = 64;

int64_t extent_of(const RunInput& input, RunSize size) {
  using enum RunInput::Extent;
  return input.extent == EachToken ? size.tokens
         : input.extent == EachRow ? size.rows
                                   : size.sequences;
}

/// The same for all sizes of one plan, whose replays last only while its tensors stay in place.
int64_t room_of_range(int64_t count, int64_t most) {
  for (const int64_t room : {1, 16, 64, 512}) {
    if (count <= room) {
      return std::min(room, most);
    }
  }
  return most;
}

}  // namespace

Runner::Runner(const Context& context, const Model& model, const TenonSessionOptions& options)
    : context_(context),
      cache_(paged_settings(context, model, options)),
      vocabulary_(model.vocabulary),
      width_(model.width) {
  // Most chats start with a short prompt, and decoding always comes.
  std::vector<RunSize> sizes{padded_size({1, 32, 1}, cache_), {1, 1, 1}};
  if (cache_.sequences > 1) {
    std::ranges::copy(usual_sizes(cache_), std::back_inserter(sizes));
  }
  std::vector<int64_t> expected;
  for (const RunSize size : sizes) {
    std::ranges::copy(symbols_of(size), std::back_inserter(expected));
  }
  Decoder decoder(model, cache_);
  executable_ = compile_model(context, decoder, cache_, options.precision, expected);
  run_inputs_ = decoder.inputs.all();
  layout_ = decoder.caches.layout();
  for (const CacheLayout::PagedState& state : layout_.paged_states) {
    paged_states_.push_back(executable_->state(state.name));
  }
  staged_.resize(offsets_for({INT32_MAX, INT32_MAX, INT32_MAX}).back());
  all_inputs_ = Tensor(context, TENON_TYPE_I32, {std::ssize(staged_)});
  all_outputs_ = {Tensor(context, TENON_TYPE_F32, {cache_.sequences, vocabulary_}),
                  Tensor(context, TENON_TYPE_I32, {cache_.sequences}),
                  Tensor(context, TENON_TYPE_F32, {cache_.sequences, width_})};
}

PrefixCache::Sizes Runner::cache_sizes() const {
  return {cache_.pages, layout_.window(), cache_.window_pages, cache_.slots};
}

bool Runner::is_asynchronous() const {
  return context_.device().info->device_class != TENON_CLASS_CPU;
}

void Runner::defer_tuning(bool defers) const {
  check(tenon_executable_defer_tuning(executable_->get(), defers ? 1 : 0));
}

void Runner::copy_page(int32_t target, int32_t source, bool slides) const {
  for (size_t i = 0; i < paged_states_.size(); ++i) {
    if (const CacheLayout::PagedState& state = layout_.paged_states[i]; state.slides == slides) {
      paged_states_[i].copy_within(target * state.page_bytes, source * state.page_bytes,
                                   state.page_bytes);
    }
  }
}

std::vector<int64_t> Runner::symbols_of(RunSize size) const {
  const int64_t sharing = cache_.ragged_tokens > 0 ? 1 : size.sequences;
  std::vector<int64_t> symbols{size.tokens / sharing, size.rows / sharing};
  if (cache_.sequences > 1) {
    symbols.push_back(size.sequences);
  }
  return symbols;
}

// The widest come last, so that a write can leave out most of the room that is not used. One more
// entry has the end of all.
std::vector<int64_t> Runner::offsets_for(RunSize size) const {
  const int64_t most = std::max({cache_.ragged_tokens, cache_.chunk, cache_.sequences});
  const RunSize room{room_of_range(size.sequences, cache_.sequences),
                     room_of_range(size.tokens, most), room_of_range(size.rows, most)};
  std::vector<size_t> order(run_inputs_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return run_inputs_[i].width; });
  std::vector<int64_t> offsets(order.size() + 1);
  for (const size_t i : order) {
    const int64_t words = extent_of(run_inputs_[i], room) * run_inputs_[i].width;
    offsets[i] = offsets.back();
    offsets.back() += (words + kViewWords - 1) / kViewWords * kViewWords;
  }
  return offsets;
}

void Runner::resize(RunSize size) {
  size_ = {};
  offsets_ = offsets_for(size);
  inputs_.clear();
  int64_t end = 0;
  for (size_t i = 0; i < run_inputs_.size(); ++i) {
    const RunInput& input = run_inputs_[i];
    const int64_t extent = extent_of(input, size);
    const bool is_shared = cache_.ragged_tokens > 0 && input.extent != RunInput::Extent::Once;
    Shape shape = is_shared ? Shape{1, extent} : Shape{size.sequences, extent / size.sequences};
    if (input.width != 1) {
      shape.push_back(input.width);
    }
    inputs_.push_back(all_inputs_.view(offsets_[i] * sizeof(int32_t), TENON_TYPE_I32, shape));
    end = std::max(end, offsets_[i] + extent * input.width);
  }
  written_ = all_inputs_.view(0, TENON_TYPE_I32, {end});
  // A run for the rows of all its tokens is rare, and gets new tensors.
  outputs_.assign(kModelOutputs, {});
  for (size_t i = 0; size.rows == size.sequences && i < outputs_.size(); ++i) {
    Shape shape = all_outputs_[i].shape();
    shape[0] = size.rows;
    outputs_[i] = all_outputs_[i].view(0, all_outputs_[i].type(), shape);
  }
  size_ = size;
}

/// The padding comes first.
void Runner::stage(const Batch& batch, RunSize own) {
  RunSize first{size_.sequences - own.sequences, size_.tokens - own.tokens, size_.rows - own.rows};
  for (size_t i = 0; i < run_inputs_.size(); ++i) {
    const RunInput& input = run_inputs_[i];
    std::fill_n(staged_.begin() + offsets_[i], extent_of(input, first) * input.width,
                input.padding);
  }
  for (const auto [sequence, count] : batch) {
    const Lease& lease = sequence->lease;
    const std::span<const int32_t> tokens(sequence->tokens);
    const RunSize size{1, count, sequence->wants_all_rows ? count : 1};
    const SequenceRun part{.number = first.sequences,
                           .first_token = first.tokens,
                           .sequence = 0,
                           .earlier = tokens.first(lease.held),
                           .tokens = tokens.subspan(lease.held, count),
                           .rows = size.rows,
                           .source = lease.source,
                           .target = lease.target,
                           .pages = lease.pages,
                           .window_pages = lease.window_pages};
    for (size_t i = 0; i < run_inputs_.size(); ++i) {
      const RunInput& input = run_inputs_[i];
      input.fill(part,
                 std::span(staged_).subspan(offsets_[i] + extent_of(input, first) * input.width,
                                            extent_of(input, size) * input.width));
    }
    first = {first.sequences + 1, first.tokens + count, first.rows + size.rows};
  }
}

int64_t Runner::submit(const Batch& batch) {
  RunSize own{.sequences = std::ssize(batch)};
  for (const auto [sequence, count] : batch) {
    own.tokens += count;
    own.rows += sequence->wants_all_rows ? count : 1;
  }
  // A processor would spend as much on the padding as on the rest.
  if (const RunSize size = is_asynchronous() ? padded_size(own, cache_) : own; size != size_) {
    resize(size);
  }
  stage(batch, own);
  written_.write(std::span(staged_).first(written_.bytes() / sizeof(int32_t)));
  executable_->run(inputs_, outputs_);
  return size_.rows - own.rows;
}

std::vector<float> Runner::read_rows(ModelOutput which, int64_t first, int64_t count) const {
  const int64_t width = which == kLogits ? vocabulary_ : width_;
  const int64_t before = first * width % kViewWords;
  std::vector<float> values =
      outputs_[which]
          .view((first * width - before) * sizeof(float), TENON_TYPE_F32, {before + count * width})
          .to_vector<float>();
  values.erase(values.begin(), values.begin() + before);
  return values;
}

}  // namespace tenon::models
