#include "graph/portable_program.hpp"

#include "graph/small_floats.hpp"

namespace tenon::core {

using sdk::Memory;
using sdk::Term;

PortableProgram::PortableProgram(Graph& graph, const std::vector<View>& inputs,
                                 const std::vector<View>& outputs)
    : graph_(graph), views_(inputs), scales_(inputs.size()), tables_(inputs.size()) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::array<StorageId, 3> parts = graph[inputs[i]].parts;
    buffers.push_back(declare(node_.inputs, parts[0] == kNone ? inputs[i] : graph.whole(parts[0])));
    for (const size_t part : {1, 2}) {
      if (parts[part] != kNone) {
        scales_[i][part - 1] = declare(node_.inputs, graph.whole(parts[part]));
      }
    }
    if (const auto scheme = graph[inputs[i]].scheme; scheme && !scheme->decoder.table.empty()) {
      const std::vector<int32_t>& table = scheme->decoder.table;
      const HostData host{reinterpret_cast<const std::byte*>(table.data()), scheme,
                          identity_of_key("tenon:table of " + scheme->name())};
      tables_[i] = declare(node_.inputs, graph.add({.kind = Storage::Kind::Constant,
                                                    .type = TENON_TYPE_I32,
                                                    .shape = {std::ssize(table)},
                                                    .name = scheme->name() + " codebook",
                                                    .host = host}));
    }
  }
  for (const View& output : outputs) {
    views_.push_back(output);
    buffers.push_back(declare(node_.outputs, output));
  }
}

Memory PortableProgram::declare(std::vector<View>& side, const View& view) {
  side.push_back(view);
  return k.buffer(std::ssize(node_.inputs) + std::ssize(node_.outputs) - 1, graph_[view].type);
}

Terms PortableProgram::coordinates(Term index, std::span<const Dim> shape) {
  Terms all(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index = index / size(shape[axis])) {
    all[axis] = index % size(shape[axis]);
  }
  return all;
}

Term PortableProgram::offset(size_t operand, const Terms& at) {
  Term sum = size(0);
  for (size_t axis = 0; axis < at.size(); ++axis) {
    sum = sum + at[axis] * size(views_[operand].strides[axis]);
  }
  return sum;
}

Term PortableProgram::load(size_t operand, const Terms& at) {
  const View& view = views_[operand];
  return graph_[view].scheme ? decode(operand, offset(operand, at) + size(view.offset))
                             : buffers[operand][offset(operand, at)];
}

Term PortableProgram::decode(size_t operand, Term element) {
  const sdk::Scheme& scheme = *graph_[views_[operand]].scheme;
  const Term block = element / size(scheme.block);
  const auto scale = [&](size_t number, TenonType type, Term place) {
    const Term stored = type == TENON_TYPE_NONE ? k.real(1) : scales_[operand][number][place];
    return type == TENON_TYPE_E8M0 ? value_of_bits(stored, type) : stored;
  };
  const Terms inputs{cast(element % size(scheme.block), TENON_TYPE_I32),
                     scale(0, scheme.scale_type, block),
                     scale(1, scheme.tensor_scale_type, size(0))};
  const auto from_block = [&](TenonType type, Term byte) {
    const Term place = block * size(scheme.block_bytes) + cast(byte, TENON_TYPE_I64);
    Term bits = buffers[operand][place];
    for (int i = 1; i < sdk::type_bytes(type); ++i) {
      bits = bits | buffers[operand][place + i] << 8 * i;
    }
    return sdk::compute_type(type) == TENON_TYPE_F32 ? value_of_bits(bits, type)
                                                     : narrow(bits, type);
  };
  Terms terms;
  for (sdk::Instruction each : scheme.decoder.instructions) {
    for (int32_t& number : each.operands) {
      number = number == kNone ? kNone : terms[number].index;
    }
    terms.push_back(each.opcode == TENON_IR_INPUT ? inputs[each.immediate]
                    : each.opcode == TENON_IR_BLOCK_LOAD
                        ? from_block(static_cast<TenonType>(each.immediate), {&k, each.operands[0]})
                    : each.opcode == TENON_IR_TABLE_LOAD
                        ? tables_[operand][Term{&k, each.operands[0]}]
                        : k.add(each));
  }
  return terms[scheme.decoder.results[0]];
}

void PortableProgram::over(const Dims& shape, const std::function<void(Terms)>& body) {
  k.each([&](Term index) { body(coordinates(index, shape)); });
  add(graph_.symbols.product(shape));
}

void PortableProgram::add(Dim count, ProgramSettings settings) {
  settings.count = count;
  add_program(graph_, std::move(node_), k.program(), settings);
}

}  // namespace tenon::core
