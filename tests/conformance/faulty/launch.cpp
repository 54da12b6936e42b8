#include "launch.hpp"

namespace tenon::faulty {
namespace {

decltype(TenonPlugin::prepare) earlier_prepare;
void (*replaced_launch)(const Launch&);
// A handle's entry stays after its release, until a new handle has the same address.
std::map<TenonKernel*, Launch> prepared;
std::map<TenonBinding*, Launch> bound;

Operand operand_of(const TenonTensorHandle& tensor) {
  Operand operand{tensor.data, 1, 1};
  for (uint32_t axis = 0; axis < tensor.value->rank; ++axis) {
    operand.row_length = tensor.value->shape[axis].factor;
    operand.count *= operand.row_length;
  }
  return operand;
}

TenonStatus prepare(TenonDevice* device, const TenonRequest* request, const char* candidate,
                    const int64_t* schedule, uint32_t axis_count, TenonKernel** kernel,
                    TenonKernelInfo* info) {
  const TenonStatus status =
      earlier_prepare(device, request, candidate, schedule, axis_count, kernel, info);
  if (status == TENON_OK) {
    const TenonNode& node = request->nodes[0];
    Launch& launch = prepared[*kernel];
    launch.candidate = candidate;
    launch.schedule.assign(schedule, schedule + axis_count);
    launch.input_numbers.assign(node.inputs, node.inputs + node.input_count);
    launch.output_number = node.outputs[0];
  }
  return status;
}

TenonStatus bind(TenonKernel* kernel, const TenonTensorHandle* tensors, uint32_t count,
                 uint32_t stride, TenonRegion scratch, TenonRegion persistent,
                 TenonBinding** binding) {
  const TenonStatus status =
      correct().bind(kernel, tensors, count, stride, scratch, persistent, binding);
  if (status == TENON_OK) {
    Launch& launch = bound[*binding] = prepared.at(kernel);
    launch.binding = *binding;
    for (uint32_t i = 0; i < count; ++i) {
      launch.operands.push_back(operand_of(tensors[i]));
    }
  }
  return status;
}

TenonStatus launch(TenonQueue* queue, TenonBinding* binding, const int64_t* symbols,
                   uint32_t count) {
  Launch& known = bound.at(binding);
  known.queue = queue;
  known.symbols.assign(symbols, symbols + count);
  replaced_launch(known);
  return TENON_OK;
}

}  // namespace

void Launch::run() const {
  correct().launch(queue, binding, symbols.data(), static_cast<uint32_t>(symbols.size()));
}

std::vector<float> Launch::read(const Operand& operand) const {
  std::vector<float> elements(operand.count);
  correct().read(queue, elements.data(), operand.data, elements.size() * sizeof(float));
  return elements;
}

void Launch::write(const Operand& operand, const std::vector<float>& elements) const {
  correct().write(queue, operand.data, elements.data(), elements.size() * sizeof(float));
}

void replace_launches(TenonPlugin& table, void (*replacement)(const Launch&)) {
  earlier_prepare = table.prepare;
  replaced_launch = replacement;
  table.prepare = prepare;
  table.bind = bind;
  table.launch = launch;
}

}  // namespace tenon::faulty
