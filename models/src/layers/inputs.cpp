#include "layers/inputs.hpp"

#include <algorithm>
#include <numeric>

namespace tenon::models {

void count_from(int64_t first, std::span<int32_t> values) {
  std::iota(values.begin(), values.end(), static_cast<int32_t>(first));
}

Inputs::Inputs(const Graph& graph, int64_t most_tokens, int64_t most_sequences)
    : graph_(graph),
      count_(graph.symbol("tokens", 1, most_tokens)),
      wanted_(graph.symbol("rows", 1, most_tokens)),
      sequences_(most_sequences > 1 ? graph.symbol("sequences", 1, most_sequences) : Dim(1)) {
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
                        count_from((run.number + 1) * std::ssize(run.tokens) - run.rows, values);
                      }});
}

Value Inputs::add(const std::string& name, RunInput input) {
  using enum RunInput::Extent;
  Dims shape{sequences_, input.extent == EachToken ? count_
                         : input.extent == EachRow ? wanted_
                                                   : Dim(1)};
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
  shape.insert(shape.begin(), sequences_);
  return reshape(x, shape);
}

}  // namespace tenon::models
