// TOP_K, by a partial sort of each row, and a router's SOFTMAX after it.
#include <cmath>
#include <numeric>

#include "ops/stages.hpp"

namespace tenon::cpu {
namespace {

class TopK : public Operation {
 public:
  explicit TopK(const Setup& setup) : Operation(setup) { decline_aliases(); }

  void run(const Frame& frame) const override {
    const View& source = frame[node().inputs[0]];
    const int64_t length = source.size(-1);
    frame.for_rows(source.rows(), length, [&](Range rows, int thread) {
      float* values = frame.at(row_, thread);
      float* best = frame.at(best_, thread);
      int32_t* order = frame.at(order_, thread);
      const auto comes_first = [&](int32_t a, int32_t b) {
        if (std::isnan(values[a]) != std::isnan(values[b])) {
          return std::isnan(values[a]);
        }
        return values[a] > values[b] || (!(values[a] < values[b]) && a < b);
      };
      for (int64_t row = rows.first; row < rows.end(); ++row) {
        source.read({row * length, length}, values);
        std::iota(order, order + length, 0);
        std::partial_sort(order, order + count_, order + length, comes_first);
        std::transform(order, order + count_, best, [&](int32_t index) { return values[index]; });
        frame[node().outputs[0]].write({row * count_, count_}, best);
        frame[node().outputs[1]].write({row * count_, count_}, order);
        if (softmax_ != nullptr) {
          softmax(frame.tier.rows, best, count_);
          frame[softmax_->outputs[0]].write({row * count_, count_}, best);
        }
      }
    });
  }

 private:
  const sdk::Node* softmax_ = std::get<sdk::TopKForm>(form).softmax;
  int64_t count_ = largest(node().outputs[0], -1);
  Scratch<float> row_ = reserve_for_each_thread<float>(largest(node().inputs[0], -1));
  Scratch<int32_t> order_ = reserve_for_each_thread<int32_t>(largest(node().inputs[0], -1));
  Scratch<float> best_ = reserve_for_each_thread<float>(count_ + kPanel);
};

}  // namespace

OperationPointer make_top_k(const Setup& setup) { return std::make_shared<TopK>(setup); }

}  // namespace tenon::cpu
