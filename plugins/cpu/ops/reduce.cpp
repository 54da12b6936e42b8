// REDUCE, between the MAPs of a RowForm. A few long rows are cut into segments, so that all threads
// take part; the cuts depend on the shape alone.
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/stages.hpp"

namespace tenon::cpu {
namespace {

constexpr int64_t kRun = 1024;
constexpr int64_t kMostSegments = 256;
constexpr int64_t kShortestSegment = 2 * kTaskElements;

/// The reduction of part of a row. Floats use `real`, and integers `integer`.
struct Partial {
  double real = 0;
  int64_t integer = 0;
  int64_t index = 0;
};

/// What one kind of reduction does to values of one compute type.
class Reduction {
 public:
  Reduction(const RowKernels& kernels, int64_t kind, TenonType type)
      : kernels_(kernels), kind_(kind), type_(type) {}

  /// The result for an empty row.
  Partial identity() const {
    if (kind_ == TENON_REDUCE_SUM || kind_ == TENON_REDUCE_PRODUCT) {
      return kind_ == TENON_REDUCE_SUM ? Partial{0, 0} : Partial{1, 1};
    }
    const int64_t top = type_ == TENON_TYPE_I64 ? INT64_MAX : INT32_MAX;
    const double infinity = std::numeric_limits<double>::infinity();
    return maximum_ ? Partial{-infinity, -top - 1} : Partial{infinity, top};
  }

  void merge(Partial& earlier, const Partial& later) const {
    const auto a = static_cast<uint64_t>(earlier.integer);
    const auto b = static_cast<uint64_t>(later.integer);
    if (kind_ == TENON_REDUCE_SUM) {
      earlier = {earlier.real + later.real, static_cast<int64_t>(a + b)};
    } else if (kind_ == TENON_REDUCE_PRODUCT) {
      earlier = {earlier.real * later.real, static_cast<int64_t>(a * b)};
    } else if (beats(later, earlier)) {
      earlier = later;
    }
  }

  /// Adds the values at `columns` of a row.
  void add(Partial& partial, const void* values, Range columns) const {
    const auto* floats = static_cast<const float*>(values);
    if (type_ == TENON_TYPE_I32 && kind_ == TENON_REDUCE_SUM) {
      const auto* words = static_cast<const uint32_t*>(values);
      partial.integer += std::reduce(words, words + columns.count);
    } else if (type_ == TENON_TYPE_F64) {
      for (int64_t i = 0; i < columns.count; ++i) {
        merge(partial, {lane(type_, values, i).f64(), 0, columns.first + i});
      }
    } else if (type_ != TENON_TYPE_F32) {
      for (int64_t i = 0; i < columns.count; ++i) {
        merge(partial, {0, lane(type_, values, i).bits, columns.first + i});
      }
    } else if (kind_ == TENON_REDUCE_SUM) {
      partial.real += kernels_.sum(floats, columns.count);
    } else if (kind_ == TENON_REDUCE_PRODUCT) {
      for (int64_t i = 0; i < columns.count; ++i) {
        partial.real *= floats[i];
      }
    } else {
      const float sign = maximum_ ? 1 : -1;
      const float best = sign * kernels_.greatest(floats, columns.count, sign);
      if (kind_ < TENON_REDUCE_ARG_MAXIMUM && best != 0) {
        merge(partial, {best});
      } else if (beats({best}, partial)) {
        const float* found = std::find_if(floats, floats + columns.count,
                                          [best](float x) { return x == best || std::isnan(x); });
        partial = {*found, 0, columns.first + (found - floats)};
      }
    }
  }

  /// Sets lane `i` of a tile of the output's compute type.
  void finish(const Partial& partial, TenonType output, void* lanes, int64_t i) const {
    const int64_t integer = kind_ >= TENON_REDUCE_ARG_MAXIMUM ? partial.index : partial.integer;
    set_lane(output, lanes, i,
             sdk::is_index(output)      ? sdk::Scalar{integer}
             : output == TENON_TYPE_F64 ? sdk::Scalar::of_f64(partial.real)
                                        : sdk::Scalar::of(static_cast<float>(partial.real)));
  }

 private:
  bool beats(const Partial& later, const Partial& earlier) const {
    if (!sdk::is_real(type_)) {
      return maximum_ ? later.integer > earlier.integer : later.integer < earlier.integer;
    }
    return !std::isnan(earlier.real) &&
           (std::isnan(later.real) ||
            (maximum_ ? later.real > earlier.real : later.real < earlier.real));
  }

  const RowKernels& kernels_;
  int64_t kind_;
  TenonType type_;
  bool maximum_ = kind_ == TENON_REDUCE_MAXIMUM || kind_ == TENON_REDUCE_ARG_MAXIMUM;
};

class Reduce : public Operation {
 public:
  using Operation::Operation;

  void run(const Frame& frame) const override {
    const int64_t rows = frame[input_].rows();
    const int64_t length = frame[input_].size(-1);
    if (sums_across(frame[input_])) {
      sum_across(frame);
      return;
    }
    const int64_t segments =
        rows == 0 ? 0 : std::min(kMostSegments / rows, length / kShortestSegment);
    if (segments <= 1) {
      const int64_t task_length = scattered(frame) ? kTaskElements / kSquare : length;
      frame.for_rows(rows, task_length, [&](Range range, int) {
        for_pieces(range, kSquare, [&](Range part) {
          std::array<Partial, kSquare> partials;
          reduce(frame, part, {0, length}, partials.data());
          deliver(frame, part, partials.data());
        });
      });
      return;
    }
    const int64_t segment_length = sdk::round_up(sdk::divide_up(length, segments), kRun);
    std::array<Partial, kMostSegments> partials;
    frame.pool.run(rows * segments, [&](int64_t task, int) {
      reduce(frame, {task / segments, 1}, Range{0, length}.piece(task % segments, segment_length),
             &partials[task]);
    });
    for (int64_t row = 0; row < rows; ++row) {
      partials[row] = partials[row * segments];
      for (int64_t segment = 1; segment < segments; ++segment) {
        reduction_.merge(partials[row], partials[row * segments + segment]);
      }
    }
    deliver(frame, {0, rows}, partials.data());
  }

 private:
  static bool scattered(const Frame& frame) {
    return std::ranges::any_of(frame.views, &View::scattered);
  }

  /// Whether it sums rows that lie side by side, as over a token's experts or an image's pixels.
  bool sums_across(const View& input) const {
    return !before_ && node().integer(TENON_ATTRIBUTE_REDUCTION) == TENON_REDUCE_SUM &&
           sdk::is_float(input.type()) && input.plain() && input.geometry().rank > 1 &&
           input.stride(-2) == 1 && input.size(-2) >= kPanel;
  }

  /// Adds whole runs of neighbouring rows at once.
  void sum_across(const Frame& frame) const {
    const View& input = frame[input_];
    const int64_t width = input.size(-2);
    const int64_t length = input.size(-1);
    const int64_t task = sdk::round_up(sdk::divide_up(kTaskElements, length + 1), kSquare);
    frame.for_ranges(input.rows(), task, [&](Range rows, int) {
      for (int64_t first = rows.first; first < rows.end();) {
        const Range run{first, std::min({kRun, rows.end() - first, width - first % width})};
        const int64_t start = input.geometry().offset(first, input.geometry().rank - 1);
        alignas(64) float sums[kRun];
        alignas(64) float terms[kRun];
        std::array<double, kRun> totals;
        std::fill_n(totals.begin(), run.count, 0);
        for_pieces({0, length}, kSquare, [&](Range columns) {
          std::fill_n(sums, run.count, 0.0F);
          for (int64_t column = columns.first; column < columns.end(); ++column) {
            input.read_run(start + column * input.stride(-1), 1, run.count, terms);
            frame.tier.rows.normalize(sums, run.count, 0, 1, nullptr, terms);
          }
          std::transform(sums, sums + run.count, totals.begin(), totals.begin(), std::plus());
        });
        std::copy_n(totals.begin(), run.count, sums);
        consume(frame, after_, {output_, sums}, run);
        first = run.end();
      }
    });
  }

  void reduce(const Frame& frame, Range rows, Range columns, Partial* partials) const {
    const View& input = frame[input_];
    alignas(64) int64_t buffer[kRun];
    std::fill_n(partials, rows.count, reduction_.identity());
    const auto add = [&](int64_t row, Range run) {
      const Range elements{row * input.size(-1) + run.first, run.count};
      if (before_) {
        before_->run(frame, elements, {}, {input_, buffer});
      }
      reduction_.add(partials[row - rows.first], before_ ? buffer : input.borrow(elements, buffer),
                     run);
    };
    for_pieces(columns, scattered(frame) ? kSquare : columns.count, [&](Range stripe) {
      for (int64_t row = rows.first; row < rows.end(); ++row) {
        for_pieces(stripe, kRun, [&](Range run) { add(row, run); });
      }
    });
  }

  /// Takes at most kMostSegments rows.
  void deliver(const Frame& frame, Range rows, const Partial* partials) const {
    alignas(64) int64_t lanes[kMostSegments];
    for (int64_t i = 0; i < rows.count; ++i) {
      reduction_.finish(partials[i], frame[output_].type(), lanes, i);
    }
    consume(frame, after_, {output_, lanes}, rows);
  }

  int32_t input_ = node().inputs[0];
  int32_t output_ = node().outputs[0];
  std::optional<MapStage> before_ = MapStage::of(machine.tier, std::get<sdk::RowForm>(form).before);
  std::optional<MapStage> after_ = MapStage::of(machine.tier, std::get<sdk::RowForm>(form).after);
  Reduction reduction_{machine.tier.rows, node().integer(TENON_ATTRIBUTE_REDUCTION),
                       sdk::compute_type(value(input_).type)};
};

}  // namespace

OperationPointer make_reduce(const Setup& setup) { return std::make_shared<Reduce>(setup); }

}  // namespace tenon::cpu
