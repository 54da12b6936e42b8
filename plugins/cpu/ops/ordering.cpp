// SORT and SCAN.
#include <cmath>

#include "ops/operation.hpp"

namespace tenon::cpu {
namespace {

class Sort : public Operation {
 public:
  explicit Sort(const Setup& setup) : Operation(setup) { decline_aliases(); }

  void run(const Frame& frame) const override {
    const View& x = frame[node().inputs[0]];
    const int64_t length = x.size(-1);
    frame.for_rows(length == 0 ? 0 : x.rows(), length, [&](Range rows, int thread) {
      void* lanes = frame.at(lanes_, thread);
      Entry* entries = frame.at(entries_, thread);
      for (int64_t row = rows.first; row < rows.end(); ++row) {
        x.read({row * length, length}, lanes);
        for (int32_t i = 0; i < length; ++i) {
          entries[i] = {key_of(lane(type_, lanes, i)), i};
        }
        std::sort(entries, entries + length);
        std::transform(entries, entries + length, static_cast<int32_t*>(lanes),
                       [](const Entry& each) { return each.second; });
        frame[node().outputs[0]].write({row * length, length}, lanes);
      }
    });
  }

 private:
  using Entry = std::pair<int64_t, int32_t>;

  int64_t key_of(sdk::Scalar value) const {
    if (!sdk::is_real(type_)) {
      return value.bits;
    }
    const double real = type_ == TENON_TYPE_F64 ? value.f64() : value.real();
    const auto magnitude = std::bit_cast<int64_t>(std::abs(real));
    return std::isnan(real) ? INT64_MAX : real < 0 ? -magnitude : magnitude;
  }

  TenonType type_ = sdk::compute_type(value(node().inputs[0]).type);
  Scratch<int64_t> lanes_ = reserve_for_each_thread<int64_t>(largest(node().inputs[0], -1));
  Scratch<Entry> entries_ = reserve_for_each_thread<Entry>(largest(node().inputs[0], -1));
};

/// A task takes neighbouring rows through their columns together, in case they share cache lines.
template <class Lane, class Total>
class Scan : public Operation {
 public:
  explicit Scan(const Setup& setup) : Operation(setup) { decline_aliases(); }

  void run(const Frame& frame) const override {
    const View& x = frame[node().inputs[0]];
    const View* segments = frame.optional(node().input(1));
    const int64_t length = x.size(-1);
    frame.for_ranges(length == 0 ? 0 : x.rows(), kPanel, [&](Range rows, int) {
      std::array<Total, kPanel> totals{};
      for_pieces({0, length}, kTile, [&](Range columns) {
        std::array<bool, kTile> starts{columns.first == 0};
        for (int64_t i = starts[0] ? 1 : 0; segments != nullptr && i < columns.count; ++i) {
          starts[i] = segments->index(columns.first + i) != segments->index(columns.first + i - 1);
        }
        for (int64_t row = 0; row < rows.count; ++row) {
          const Range elements{(rows.first + row) * length + columns.first, columns.count};
          alignas(64) Lane values[kTile];
          x.read(elements, values);
          for (int64_t i = 0; i < columns.count; ++i) {
            totals[row] = starts[i] ? values[i] : combined(totals[row], values[i]);
            values[i] = static_cast<Lane>(totals[row]);
          }
          frame[node().outputs[0]].write(elements, values);
        }
      });
    });
  }

 private:
  Total combined(Total a, Total b) const {
    // Integers wrap.
    using Wrapping = std::conditional_t<std::is_integral_v<Total>, uint64_t, Total>;
    switch (kind_) {
      case TENON_REDUCE_SUM:
        return static_cast<Total>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
      case TENON_REDUCE_PRODUCT:
        return static_cast<Total>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
      case TENON_REDUCE_MAXIMUM:
        return b > a || std::isnan(b) ? b : a;
      default:
        return b < a || std::isnan(b) ? b : a;
    }
  }

  int64_t kind_ = node().integer(TENON_ATTRIBUTE_REDUCTION);
};

}  // namespace

OperationPointer make_sort(const Setup& setup) { return std::make_shared<Sort>(setup); }

OperationPointer make_scan(const Setup& setup) {
  switch (sdk::compute_type(setup.request.values[setup.node().inputs[0]].type)) {
    case TENON_TYPE_F32:
      return std::make_shared<Scan<float, double>>(setup);
    case TENON_TYPE_F64:
      return std::make_shared<Scan<double, double>>(setup);
    case TENON_TYPE_I32:
      return std::make_shared<Scan<int32_t, int64_t>>(setup);
    default:
      return std::make_shared<Scan<int64_t, int64_t>>(setup);
  }
}

}  // namespace tenon::cpu
