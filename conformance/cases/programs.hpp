// What the cases of programs share.
#pragma once

#include "cases/cases.hpp"
#include "tenon/sdk/program_builder.hpp"

namespace tenon::conformance {

using reference::Number;
using sdk::Memory;
using sdk::ProgramBuilder;
using sdk::Term;
using Buffers = std::vector<Memory>;
using Elements = std::vector<Number>;

struct Grid {
  sdk::Dim count;
  sdk::CubeSchedule schedule{0, 0, 0};
  bool needs_device_scope = false;
};

/// Makes a program of the problem's values, of which the first `inputs` are read-only. `expect`
/// turns their elements into those that the program must leave.
inline void program(Problem& p, int32_t inputs, const Grid& grid,
                    const std::function<void(ProgramBuilder&, const Buffers&)>& write,
                    const std::function<void(std::span<Elements*>)>& expect) {
  sdk::Node node{TENON_OP_PROGRAM};
  ProgramBuilder k;
  Buffers buffers;
  for (int32_t i = 0; i < std::ssize(p.request.values); ++i) {
    (i < inputs ? node.inputs : node.outputs).push_back(i);
    buffers.push_back(k.buffer(i, p[i].type));
  }
  write(k, buffers);
  node.expression = k.program();
  node.attributes = {{TENON_ATTRIBUTE_COUNT, {grid.count.factor}},
                     {TENON_ATTRIBUTE_COUNT_SYMBOL, {grid.count.symbol + 1}},
                     {TENON_ATTRIBUTE_CUBE_SIZE, {grid.schedule.cube_size}},
                     {TENON_ATTRIBUTE_ITEMS, {grid.schedule.items}},
                     {TENON_ATTRIBUTE_VECTOR_WIDTH, {grid.schedule.vector_width}},
                     {TENON_ATTRIBUTE_NEEDS_DEVICE_SCOPE, {grid.needs_device_scope ? 1 : 0}}};
  p.request.nodes.push_back(std::move(node));
  p.program = [expect](std::vector<reference::Array>& values) {
    std::vector<Elements*> elements;
    std::ranges::transform(values, std::back_inserter(elements),
                           [](reference::Array& each) { return &each.elements; });
    expect(elements);
  };
}

/// For a program whose last buffer is all that it writes.
inline auto each_element(const std::function<Number(std::span<Elements*>, int64_t)>& element) {
  return [element](std::span<Elements*> all) {
    for (int64_t i = 0; i < std::ssize(*all.back()); ++i) {
      (*all.back())[i] = element(all, i);
    }
  };
}

inline Term global_unit(ProgramBuilder& k) {
  return k.cube() * cast(k.cube_size(), kI64) + cast(k.unit(), kI64);
}

}  // namespace tenon::conformance
