// PROGRAM, through the SDK's interpreter. Each thread takes whole cubes.
#include "ops/catalog.hpp"
#include "tenon/sdk/interpreter.hpp"

namespace tenon::cpu {
namespace {

class Interpreted : public Operation {
 public:
  Interpreted(const Machine& machine, const sdk::Request& request, const sdk::Node& node,
              const sdk::Schedule& schedule)
      : Operation(machine, request),
        node_(node),
        interpreter_(node, sdk::CubeSchedule::of(schedule)),
        buffers_(reserve_shared<sdk::Interpreter::Buffer>(std::ssize(node.inputs) +
                                                          std::ssize(node.outputs))),
        workspace_(reserve_for_each_thread<sdk::Scalar>(interpreter_.workspace_words())) {}

  void run(const Frame& frame) const override {
    sdk::Interpreter::Buffer* buffers = frame.at(buffers_);
    size_t count = 0;
    for (const std::vector<int32_t>* operands : {&node_.inputs, &node_.outputs}) {
      for (const int32_t operand : *operands) {
        const sdk::Geometry& geometry = frame[operand].geometry();
        buffers[count++] =
            geometry.count() == 0
                ? sdk::Interpreter::Buffer{}
                : sdk::Interpreter::Buffer{frame[operand].element(0), geometry.span().first,
                                           geometry.span().second + 1};
      }
    }
    const sdk::Interpreter::Launch launch{{buffers, count}, frame.symbols};
    frame.pool.run(interpreter_.cubes(frame.symbols), [&](int64_t cube, int thread) {
      interpreter_.run(launch, cube, frame.at(workspace_, thread));
    });
  }

 private:
  const sdk::Node& node_;
  sdk::Interpreter interpreter_;
  Scratch<sdk::Interpreter::Buffer> buffers_;
  Scratch<sdk::Scalar> workspace_;
};

}  // namespace

sdk::Candidate interpreted_candidate(const sdk::Node& node) {
  TenonDeviceInfo limits{};
  sdk::Interpreter::describe(limits);
  return sdk::program_candidate(node, limits);
}

OperationPointer make_interpreted(const Machine& machine, const sdk::Request& request,
                                  const sdk::Node& node, const sdk::Schedule& schedule) {
  return std::make_shared<Interpreted>(machine, request, node, schedule);
}

}  // namespace tenon::cpu
