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

void matmul(const Step& step);
void indexed_matmul(const Step& step);
void attention(const Step& step);
void causal_convolution(const Step& step);
void linear_attention(const Step& step);

}  // namespace tenon::reference
