#include "ops/rope.hpp"

#include "ops/catalog.hpp"

namespace tenon::cpu {
namespace {

class Rope : public Operation {
 public:
  Rope(const Machine& machine, const sdk::Request& request, const sdk::Node& node)
      : Operation(machine, request),
        node_(node),
        stage_(*this, node),
        row_(reserve_for_each_thread<float>(largest(node.inputs[0], 1))) {}

  void run(const Frame& frame) const override {
    const View& source = frame[node_.inputs[0]];
    const int64_t length = source.size(1);
    frame.for_rows(source.size(0), length, [&](Range rows, int thread) {
      float* values = frame.at(row_, thread);
      for (int64_t row = rows.first; row < rows.end(); ++row) {
        source.read({row * length, length}, values);
        stage_.rotate(frame, thread, row, values, length);
        frame[node_.outputs[0]].write({row * length, length}, values);
      }
    });
  }

 private:
  const sdk::Node& node_;
  RopeStage stage_;
  Scratch<float> row_;
};

Operator float_operator(const Operation& owner, TenonOpcode opcode) {
  return owner.machine().tier.elements.find_operator(opcode, TENON_TYPE_F32, TENON_TYPE_F32);
}

}  // namespace

RopeStage::RopeStage(Operation& owner, const sdk::Node& node)
    : node_(node),
      head_size_(node.integer(TENON_ATTRIBUTE_HEAD_SIZE)),
      pairs_(owner.largest(node.inputs[2], 0)),
      interleaved_(node.integer(TENON_ATTRIBUTE_INTERLEAVED) != 0),
      sine_(float_operator(owner, TENON_IR_SIN)),
      cosine_(float_operator(owner, TENON_IR_COS)),
      sines_(owner.reserve_for_each_thread<float>(sdk::round_up(pairs_, kPanel))),
      cosines_(owner.reserve_for_each_thread<float>(sdk::round_up(pairs_, kPanel))) {}

void RopeStage::rotate(const Frame& frame, int thread, int64_t row, float* values,
                       int64_t count) const {
  float* sines = frame.at(sines_, thread);
  float* cosines = frame.at(cosines_, thread);
  float* angles = sines;
  const auto position = static_cast<float>(frame[node_.inputs[1]].index(row));
  frame[node_.inputs[2]].read({0, pairs_}, angles);
  frame.tier.rows.normalize(angles, pairs_, 0, position, nullptr, nullptr);
  cosine_(cosines, angles, angles, angles, pairs_);
  sine_(sines, angles, angles, angles, pairs_);
  for (int64_t head = 0; head < count; head += head_size_) {
    frame.tier.rows.rotate(values + head, cosines, sines, pairs_, interleaved_);
  }
}

OperationPointer make_rope(const Machine& machine, const sdk::Request& request,
                           const sdk::Node& node) {
  return std::make_shared<Rope>(machine, request, node);
}

}  // namespace tenon::cpu
