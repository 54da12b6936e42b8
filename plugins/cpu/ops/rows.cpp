// Norms and softmax: a thread holds a whole row as floats, between the MAPs of a RowForm.
#include <cmath>

#include "ops/stages.hpp"

namespace tenon::cpu {
namespace {

/// Sums are F32 within this many values, and F64 across them.
constexpr int64_t kSumRun = 2048;

template <class Sum>
double sum_runs(int64_t length, Sum sum) {
  double total = 0;
  for_pieces({0, length}, kSumRun, [&](Range run) { total += sum(run); });
  return total;
}

/// The mean of the squares of the distances from `centre`.
double spread(const RowKernels& kernels, const float* values, int64_t length, float centre) {
  double total = sum_runs(length, [&](Range run) {
    return kernels.sum_of_squares(values + run.first, run.count, centre);
  });
  // Squares leave the range of F32 long before the values do.
  if (total < 1e-25 || std::isinf(total)) {
    total = 0;
    for (int64_t i = 0; i < length; ++i) {
      total += (double{values[i]} - centre) * (double{values[i]} - centre);
    }
  }
  return total / static_cast<double>(length);
}

class Rows : public Operation {
 public:
  using Operation::Operation;

  void run(const Frame& frame) const override {
    const View& input = frame[node().inputs[0]];
    const int64_t length = input.size(-1);
    frame.for_rows(length == 0 ? 0 : input.rows(), length, [&](Range rows, int thread) {
      float* values = frame.at(row_, thread);
      for_pieces(rows, together_, [&](Range some) {
        const Range elements{some.first * length, some.count * length};
        produce(frame, before_, node().inputs[0], elements, values);
        if (node().op != TENON_OP_SOFTMAX) {
          norm_.normalize(frame, values, length, some.count);
        }
        for (int64_t row = 0; node().op == TENON_OP_SOFTMAX && row < some.count; ++row) {
          softmax(frame.tier.rows, values + row * length, length);
        }
        consume(frame, after_, {node().outputs[0], values}, elements);
      });
    });
  }

 private:
  std::optional<MapStage> before_ = MapStage::of(machine.tier, std::get<sdk::RowForm>(form).before);
  std::optional<MapStage> after_ = MapStage::of(machine.tier, std::get<sdk::RowForm>(form).after);
  NormStage norm_{node()};
  int64_t longest_ = largest(node().inputs[0], -1);
  /// Short rows share the passes of the MAPs.
  int64_t together_ = std::clamp<int64_t>(4 * kTile / (longest_ + 1), 1, NormStage::kMostRows);
  Scratch<float> row_ = reserve_for_each_thread<float>(together_ * longest_ + kPanel);
};

}  // namespace

void softmax(const RowKernels& kernels, float* values, int64_t length) {
  const float peak = kernels.greatest(values, length, 1);
  if (std::isinf(peak) && peak < 0) {
    std::fill_n(values, length, 0.0F);
    return;
  }
  const double total = sum_runs(
      length, [&](Range run) { return kernels.exponentiate(values + run.first, run.count, peak); });
  kernels.normalize(values, length, 0, static_cast<float>(1 / total), nullptr, nullptr);
}

void NormStage::normalize(const Frame& frame, float* values, int64_t length, int64_t rows) const {
  const RowKernels& kernels = frame.tier.rows;
  std::array<float, kMostRows> means{};
  std::array<float, kMostRows> factors{};
  for (int64_t row = 0; node_.op == TENON_OP_LAYER_NORM && row < rows; ++row) {
    const double total = sum_runs(length, [&](Range run) {
      return kernels.sum(values + row * length + run.first, run.count);
    });
    means[row] = static_cast<float>(total / static_cast<double>(length));
  }
  for (int64_t row = 0; row < rows; ++row) {
    factors[row] = static_cast<float>(
        1 / std::sqrt(spread(kernels, values + row * length, length, means[row]) + epsilon_));
  }
  for_pieces({0, length}, kTile, [&](Range tile) {
    alignas(64) float buffers[2][kTile];
    const auto parameter = [&](int number) {
      const View* view = frame.optional(node_.input(number + 1));
      return static_cast<const float*>(view != nullptr ? view->borrow(tile, buffers[number])
                                                       : nullptr);
    };
    const std::array parameters{parameter(0), parameter(1)};
    for (int64_t row = 0; row < rows; ++row) {
      kernels.normalize(values + row * length + tile.first, tile.count, means[row], factors[row],
                        parameters[0], parameters[1]);
    }
  });
}

OperationPointer make_rows(const Setup& setup) { return std::make_shared<Rows>(setup); }

}  // namespace tenon::cpu
