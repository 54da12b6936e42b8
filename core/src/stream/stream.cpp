#include "stream/stream.hpp"

#include <algorithm>
#include <utility>

namespace tenon::core {
namespace {

constexpr size_t kMostRecipes = 1 << 14;
/// With more sizes than this, a spare buffer is seldom asked for again.
constexpr size_t kMostSpareSizes = 256;
/// Routines, and spare buffers, may each keep so much of the device's memory.
constexpr uint64_t kMemoryShare = 8;

template <class Element>
int32_t place_in(std::vector<Element>& all, std::vector<int32_t>& free, Element element) {
  if (free.empty()) {
    free.reserve(all.capacity() + 1);  // so that to release never allocates
    all.push_back(std::move(element));
    return static_cast<int32_t>(all.size() - 1);
  }
  const int32_t place = free.back();
  free.pop_back();
  all[place] = std::move(element);
  return place;
}

}  // namespace

Stream::Stream(std::shared_ptr<Context> context)
    : context_(std::move(context)),
      log_(context_->runtime().fusion_log()),
      options_(CompileOptions::of(context_->runtime().settings())),
      memory_share_(context_->chosen().ledger->budget() / kMemoryShare),
      routines_(memory_share_) {
  context_->streams.push_back(this);
}

Stream::~Stream() { std::erase(context_->streams, this); }

const Stream::Value& Stream::at(TenonValueId value) const {
  require(value >= 0 && value < std::ssize(values_) && values_[value].cell != kNone,
          "the stream has no value ", value);
  return values_[value];
}

int32_t Stream::add_cell(Cell cell) { return place_in(cells_, free_cells_, std::move(cell)); }

TenonValueId Stream::add_value(int32_t cell, const Kind* kind) {
  ++cells_[cell].holders;
  return place_in(values_, free_values_, {cell, kind});
}

TenonValueId Stream::add_tensor(const Tensor& tensor) {
  require(tensor.context == context_, tensor.describe(), " belongs to another context");
  tensor.require_on_device();
  const Kind* kind = recipes_.dense(tensor.type, tensor.shape);
  return add_value(add_cell({kind, {tensor.region}}), kind);
}

TenonValueId Stream::add_number(double number) {
  return add_value(add_cell({.kind = recipes_.number(), .number = number}), recipes_.number());
}

void Stream::drop(TenonValueId value) {
  const int32_t cell = at(value).cell;
  values_[value] = {};
  free_values_.push_back(value);
  --cells_[cell].holders;
  release_if_unused(cell);
}

void Stream::release_if_unused(int32_t number) {
  Cell& cell = cells_[number];
  if (cell.holders > 0 || cell.local != kNone) {
    return;
  }
  // The queue is in order, so later work may take a buffer that earlier work still reads.
  for (size_t part = 0; part < cell.parts.size(); ++part) {
    if (const uint64_t bytes = cell.own_bytes[part]; bytes > 0 && bytes <= memory_share_) {
      if (spare_bytes_ + bytes > memory_share_ || spare_buffers_.size() > kMostSpareSizes) {
        spare_buffers_.clear();
        spare_bytes_ = 0;
      }
      spare_buffers_[bytes].push_back(std::move(cell.parts[part].buffer));
      spare_bytes_ += bytes;
    }
  }
  cell = {};
  free_cells_.push_back(number);
}

Buffer Stream::take_buffer(uint64_t bytes) {
  const auto spare = spare_buffers_.find(bytes);
  if (spare == spare_buffers_.end() || spare->second.empty()) {
    return context_->device().allocate(bytes);
  }
  Buffer buffer = std::move(spare->second.back());
  spare->second.pop_back();
  spare_bytes_ -= bytes;
  return buffer;
}

int32_t Stream::local_of(int32_t number) {
  Cell& cell = cells_[number];
  if (cell.local == kNone) {
    cell.local = static_cast<int32_t>(segment_.locals.size());
    segment_.locals.push_back({cell.kind});
    segment_.numbers.push_back(cell.number);
    cell_of_local_.push_back(number);
  }
  return cell.local;
}

bool Stream::should_close() const {
  return std::ssize(segment_.ops) >= options_.fusion.max_graph_size ||
         ops_since_best_ >= options_.fusion.growth_patience;
}

TenonValueId Stream::apply(std::string_view op, std::span<const TenonValueId> inputs,
                           std::span<const TenonArgument> arguments) {
  // A segment closes only now, when the caller has dropped the operands of its last op.
  if (should_close()) {
    submit();
  }
  input_kinds_.clear();
  input_numbers_.clear();
  for (const TenonValueId input : inputs) {
    input_kinds_.push_back(input == kNone ? nullptr : at(input).kind);
    input_numbers_.push_back(input == kNone ? 0 : cells_[values_[input].cell].number);
  }
  const Recipe& recipe = recipes_.find(op, arguments, input_kinds_, input_numbers_);
  if (recipe.viewed != kNone) {
    return add_value(values_[inputs[recipe.viewed]].cell, recipe.result);
  }
  const int32_t result = add_cell({recipe.result});
  enqueue(recipe, inputs, result);
  return add_value(result, recipe.result);
}

void Stream::enqueue(const Recipe& recipe, std::span<const TenonValueId> inputs, int32_t result) {
  const size_t first_input = segment_.inputs.size();
  bool joins = false;
  for (const TenonValueId input : inputs) {
    const int32_t local =
        segment_.inputs.emplace_back(input == kNone ? kNone : local_of(values_[input].cell));
    const int32_t producer = local == kNone ? kNone : segment_.locals[local].producer;
    joins = joins || (producer != kNone && (recipe.light || segment_.ops[producer].recipe->light));
  }
  const int32_t local = local_of(result);
  segment_.locals[local].producer = static_cast<int32_t>(segment_.ops.size());
  segment_.ops.push_back({&recipe, first_input, local});
  ++counts_.ops;

  // The score is the percentage of launches that fusion may save.
  joining_ops_ += joins ? 1 : 0;
  const int64_t score = 100 * joining_ops_ / std::ssize(segment_.ops);
  ops_since_best_ = score > best_score_ ? 0 : ops_since_best_ + 1;
  best_score_ = std::max(best_score_, score);
  if (log_.wants(FusionLevel::Full)) {
    log_.write(FusionLevel::Full, text("registered: op ", segment_.ops.size() - 1, ", ", recipe.op,
                                       "; the score is ", score));
  }
}

bool Stream::release_idle_memory() {
  const bool any = spare_bytes_ > 0 || routines_.size() > 0;
  routines_.clear();
  spare_buffers_.clear();
  spare_bytes_ = 0;
  return any;
}

void Stream::trim() {
  if (!segment_.ops.empty() || recipes_.size() <= kMostRecipes + values_.size() + cells_.size()) {
    return;
  }
  std::unordered_set<const Kind*> used;
  std::ranges::transform(values_, std::inserter(used, used.end()), &Value::kind);
  std::ranges::transform(cells_, std::inserter(used, used.end()), &Cell::kind);
  routines_.clear();
  recipes_.keep_only(used);
}

Tensor Stream::evaluate(TenonValueId value, bool shared) {
  if (!at(value).kind->is_dense) {
    const TenonValueId copy = apply("copy", {&value, 1}, {});
    std::swap(values_[value], values_[copy]);
    drop(copy);
  }
  Cell& cell = cells_[values_[value].cell];
  const auto is_pending = [&] {
    return cell.local != kNone && (shared || segment_.locals[cell.local].producer != kNone);
  };
  if (is_pending()) {
    const Failures failures = submit();
    if (is_pending()) {
      const auto own = failures.find(values_[value].cell);
      std::rethrow_exception((own != failures.end() ? own : failures.begin())->second);
    }
  }
  cell.own_bytes[0] = shared ? 0 : cell.own_bytes[0];
  Tensor tensor{context_, cell.parts[0], info(value).type, {}};
  std::ranges::transform(values_[value].kind->view.shape, std::back_inserter(tensor.shape),
                         &Dim::factor);
  return tensor;
}

TenonStreamStatistics Stream::statistics() const {
  TenonStreamStatistics now = counts_;
  now.size = sizeof now;
  now.queued_ops = segment_.ops.size();
  now.cached_plans = routines_.size();
  return now;
}

}  // namespace tenon::core
