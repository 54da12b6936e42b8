// One PROGRAM node in the making, which reads and writes views by their coordinates.
#pragma once

#include "graph/ops.hpp"
#include "graph/program.hpp"
#include "tenon/sdk/program_builder.hpp"

namespace tenon::core {

/// Operands are numbered through the inputs, and then the outputs. An input may be quantized: the
/// node then reads its parts, and `load` decodes.
class PortableProgram {
 public:
  PortableProgram(Graph& graph, const std::vector<View>& inputs, const std::vector<View>& outputs);

  sdk::Term size(Dim dim) { return size_term(k, dim); }
  /// The coordinates of element `index` of a shape, counted row by row.
  Terms coordinates(sdk::Term index, std::span<const Dim> shape);
  sdk::Term offset(size_t operand, const Terms& at);
  sdk::Term load(size_t operand, const Terms& at);
  void store(size_t operand, const Terms& at, sdk::Term value) {
    buffers[operand].store(offset(operand, at), value);
  }

  /// Runs `body` at each element of a shape, and adds the node.
  void over(const Dims& shape, const std::function<void(Terms)>& body);
  void add(Dim count, ProgramSettings settings = {});

  sdk::ProgramBuilder k;
  std::vector<sdk::Memory> buffers;

 private:
  sdk::Memory declare(std::vector<View>& side, const View& view);
  sdk::Term decode(size_t operand, sdk::Term element);

  Graph& graph_;
  Node node_{TENON_OP_PROGRAM};
  std::vector<View> views_;
  std::vector<std::array<sdk::Memory, 2>> scales_;  // of blocks, and of the tensor
  std::vector<sdk::Memory> tables_;                 // of decoders
};

}  // namespace tenon::core
