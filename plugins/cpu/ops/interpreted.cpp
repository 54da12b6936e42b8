// PROGRAM, through the SDK's interpreter. Each thread takes whole cubes.
#include "ops/operation.hpp"
#include "tenon/sdk/interpreter.hpp"

namespace tenon::cpu {
namespace {

class Interpreted : public Operation {
 public:
  using Operation::Operation;

  void run(const Frame& frame) const override {
    sdk::Interpreter::Buffer* buffers = frame.at(buffers_);
    size_t count = 0;
    for (const std::vector<int32_t>* operands : {&node().inputs, &node().outputs}) {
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
  sdk::Interpreter interpreter_{node(), sdk::CubeSchedule::of(schedule)};
  Scratch<sdk::Interpreter::Buffer> buffers_ = reserve_shared<sdk::Interpreter::Buffer>(
      std::ssize(node().inputs) + std::ssize(node().outputs));
  Scratch<sdk::Scalar> workspace_ =
      reserve_for_each_thread<sdk::Scalar>(interpreter_.workspace_words());
};

}  // namespace

OperationPointer make_interpreted(const Setup& setup) {
  if (setup.request.uses(TENON_TYPE_F64)) {
    sdk::decline("programs have no f64");
  }
  return std::make_shared<Interpreted>(setup);
}

}  // namespace tenon::cpu
