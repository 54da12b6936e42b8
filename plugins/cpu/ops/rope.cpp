#include "ops/stages.hpp"

namespace tenon::cpu {
namespace {

class Rope : public Operation {
 public:
  using Operation::Operation;

  void run(const Frame& frame) const override {
    const View& source = frame[node().inputs[0]];
    const int64_t length = source.size(1);
    frame.for_rows(source.size(0), length, [&](Range rows, int thread) {
      float* values = frame.at(row_, thread);
      for (int64_t row = rows.first; row < rows.end(); ++row) {
        source.read({row * length, length}, values);
        stage_.rotate(frame, thread, row, values, length);
        frame[node().outputs[0]].write({row * length, length}, values);
      }
    });
  }

 private:
  RopeStage stage_{*this, node()};
  Scratch<float> row_ = reserve_for_each_thread<float>(largest(node().inputs[0], 1));
};

}  // namespace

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

OperationPointer make_rope(const Setup& setup) { return std::make_shared<Rope>(setup); }

}  // namespace tenon::cpu
