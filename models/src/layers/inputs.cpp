#include "layers/inputs.hpp"

#include <algorithm>
#include <numeric>

namespace tenon::models {

void count_from(int64_t first, std::span<int32_t> values) {
  std::iota(values.begin(), values.end(), static_cast<int32_t>(first));
}

Inputs::Inputs(const Graph& graph, const RunLimits& limits)
    : graph_(graph),
      ragged_(limits.ragged_tokens > 0),
      count_(graph.symbol("tokens", 1, ragged_ ? limits.ragged_tokens : limits.chunk)),
      wanted_(graph.symbol("rows", 1, std::max(limits.chunk, ragged_ ? limits.sequences : 1))),
      sequences_(limits.sequences > 1 ? graph.symbol("sequences", 1, limits.sequences) : Dim(1)) {
  using enum RunInput::Extent;
  tokens = add("tokens", {EachToken, [](const SequenceRun& run, std::span<int32_t> values) {
                            std::ranges::copy(run.tokens, values.begin());
                          }});
  positions = add("positions", {EachToken, [](const SequenceRun& run, std::span<int32_t> values) {
                                  count_from(run.position(), values);
                                }});
  length = add("length", {Once, [](const SequenceRun& run, std::span<int32_t> values) {
                            count_from(run.position() + std::ssize(run.tokens), values);
                          }});
  rows = add("rows", {EachRow, [](const SequenceRun& run, std::span<int32_t> values) {
                        count_from(run.first_token + std::ssize(run.tokens) - run.rows, values);
                      }});
  if (ragged_) {
    // Tokens that pad a run come first, and some sequence must have them.
    starts = add("starts", {Once, [](const SequenceRun& run, std::span<int32_t> values) {
                              count_from(run.number > 0 ? run.first_token : 0, values);
                            }});
  }
}

Value Inputs::add(const std::string& name, RunInput input) {
  using enum RunInput::Extent;
  Dims shape{sequences_, input.extent == EachToken ? count_
                         : input.extent == EachRow ? wanted_
                                                   : Dim(1)};
  if (ragged_) {
    shape[input.extent == Once ? 1 : 0] = 1;
  }
  Dims flat{-1};
  if (input.width != 1) {
    shape.emplace_back(input.width);
    flat.emplace_back(input.width);
  }
  all_.push_back(std::move(input));
  return reshape(graph_.input(name, TENON_TYPE_I32, shape), flat);
}

Value Inputs::by_sequence(const Value& x) const {
  Dims shape = x.shape();
  shape[0] = count_;
  shape.insert(shape.begin(), ragged_ ? Dim(1) : sequences_);
  return reshape(x, shape);
}

}  // namespace tenon::models
