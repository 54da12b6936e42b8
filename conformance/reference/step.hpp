// One node under evaluation, and the ops that have files of their own.
#pragma once

#include "reference/evaluate.hpp"

namespace tenon::reference {

struct Step {
  const TenonRequest& request;
  const TenonNode& node;
  std::vector<Array>& values;
  std::span<const int64_t> symbols;
  bool correlated;

  bool has(uint32_t number) const { return number < node.input_count && node.inputs[number] >= 0; }
  const TenonValue& described(uint32_t number) const { return request.values[node.inputs[number]]; }
  const Array& in(uint32_t number) const { return values[node.inputs[number]]; }
  Array& out(uint32_t number = 0) const { return values[node.outputs[number]]; }
  TenonAttribute attribute(TenonAttributeKey key) const {
    for (const TenonAttribute& each : std::span(node.attributes, node.attribute_count)) {
      if (each.key == key) {
        return each;
      }
    }
    return {};
  }
};

/// The pixels, counted through the batch, that the window of a result reads. Outside, it is -1.
std::vector<int64_t> pixels_of_window(const Step& step, int64_t result);
Number sum_of(std::span<const Number> row, bool correlated);
/// By a TenonReduction, for a row of this type.
Number reduced(std::span<const Number> row, TenonType type, int64_t kind, bool correlated);

void reduce(const Step& step);
void scan(const Step& step);
void sort(const Step& step);
void top_k(const Step& step);
void pool(const Step& step);
void convolution(const Step& step);
void matmul(const Step& step);
void indexed_matmul(const Step& step);
void attention(const Step& step);
void causal_convolution(const Step& step);
void linear_attention(const Step& step);

}  // namespace tenon::reference
