#include "plan/effort.hpp"

#include "tenon/sdk/program.hpp"

namespace tenon::vulkan {

double work_of(const Request& request, const gpu::Dispatch& dispatch, SymbolValues symbols) {
  const auto count = [&](int32_t value) {
    return static_cast<double>(request.values[value].at(symbols).count());
  };
  const auto size = [&](int32_t value, int axis) {
    return static_cast<double>(request.values[value].size(axis).at(symbols));
  };
  double work = 0;
  for (const gpu::Address& address : dispatch.addresses) {
    if (address.place.part == gpu::Part::Data && address.place.offset == 0) {
      const Value& value = request.values[address.place.operand];
      work += kWorkOfAByte * count(address.place.operand) *
              static_cast<double>(value.scheme ? 1 : type_bytes(value.type));
    }
  }
  for (const Node& node : request.nodes) {
    if (node.op == TENON_OP_MATMUL && dispatch.name.starts_with("matmul")) {
      work += 2 * count(node.outputs[0]) * size(node.inputs[0], -1);
    } else if (node.op == TENON_OP_ATTENTION) {
      constexpr size_t kPages = 5;
      const double pages = node.input(kPages) != kNone ? size(node.inputs[kPages], 1) : 1;
      work +=
          2 * (count(node.inputs[0]) + count(node.outputs[0])) * size(node.inputs[1], 1) * pages;
    } else if (node.op == TENON_OP_PROGRAM) {
      work += static_cast<double>(count_of(node).at(symbols)) *
              static_cast<double>(node.expression.instructions.size());
    }
  }
  return work;
}

}  // namespace tenon::vulkan
