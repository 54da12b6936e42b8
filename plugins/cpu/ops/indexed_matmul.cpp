// INDEXED_MATMUL. The rows are sorted by expert, and cut into groups that share one. A task
// prepares a group's rows for itself, and multiplies them by some of that expert's columns. The
// results go through the form's MAP while they are in the cache.
#include <numeric>

#include "ops/product.hpp"

namespace tenon::cpu {
namespace {

/// More rows would gain little on the unpacking of the weights, and leave the cache.
constexpr int64_t kMostGroupRows = 96;
/// A matrix unit's weights take longer to decode, and its processors have larger caches.
constexpr int64_t kMostMatrixRows = 192;
/// So that the threads end together, though some experts have many more rows than others.
constexpr int64_t kGroupTasksForThread = 24;
constexpr int64_t kGroupRowsAhead = 4;

struct RowGroup {
  int64_t expert;  // the number of experts, for rows whose index is out of range
  Range places;    // in the sorted list of rows
};

/// The rows that a thread has prepared last. Its next task mostly needs them again.
struct PreparedGroup {
  const RowGroup* group = nullptr;
  LeftRows rows;
};

class IndexedMatmul : public Operation {
 public:
  explicit IndexedMatmul(const Setup& setup) : Operation(setup) { decline_aliases(); }

  void run(const Frame& frame) const override {
    if (frame[node().outputs[0]].geometry().count() == 0) {
      return;
    }
    const std::span<const RowGroup> groups = sort_rows(frame);
    const int64_t tiles = sdk::divide_up(width_, columns_);
    const int64_t cuts =
        sdk::divide_up(kGroupTasksForThread * frame.pool.threads(), std::ssize(groups));
    const int64_t task_tiles = sdk::divide_up(tiles, cuts);
    const int64_t parts = sdk::divide_up(tiles, task_tiles);
    for (int thread = 0; thread < frame.pool.threads(); ++thread) {
      frame.at(prepared_, thread)->group = nullptr;
    }
    frame.pool.run(std::ssize(groups) * parts, [&](int64_t task, int thread) {
      multiply(frame, thread, groups[task / parts],
               Range{0, width_}.piece(task % parts, task_tiles * columns_));
    });
  }

 private:
  /// A counting sort.
  std::span<const RowGroup> sort_rows(const Frame& frame) const {
    const View& indices = frame[node().inputs[2]];
    const std::span chosen(frame.at(chosen_), indices.geometry().count());
    indices.read({0, std::ssize(chosen)}, chosen.data());
    const auto expert_of = [&](int64_t index) {
      return index >= 0 && index < experts_ ? index : experts_;
    };
    int64_t* starts = frame.at(starts_);
    std::fill_n(starts, experts_ + 2, 0);
    for (const int32_t index : chosen) {
      ++starts[expert_of(index) + 1];
    }
    std::partial_sum(starts, starts + experts_ + 2, starts);

    RowGroup* groups = frame.at(groups_);
    size_t count = 0;
    for (int64_t expert = 0; expert <= experts_; ++expert) {
      if (const Range all{starts[expert], starts[expert + 1] - starts[expert]}; all.count > 0) {
        const int64_t even = sdk::divide_up(all.count, sdk::divide_up(all.count, group_rows_));
        for_pieces(all, even, [&](Range places) { groups[count++] = {expert, places}; });
      }
    }
    for (int64_t row = 0; row < std::ssize(chosen); ++row) {
      frame.at(sorted_)[starts[expert_of(chosen[row])]++] = row;
    }
    return {groups, count};
  }

  void multiply(const Frame& frame, int thread, const RowGroup& group, Range columns) const {
    const std::span<const int64_t> rows(frame.at(sorted_) + group.places.first, group.places.count);
    float* sums = frame.at(sums_, thread);
    const bool exists = group.expert < experts_;
    PreparedGroup& prepared = *frame.at(prepared_, thread);
    if (exists && prepared.group != &group) {
      prepared = {&group, left_side_.pick_alone(frame, thread, rows)};
    }
    for_pieces(columns, columns_, [&](Range tile) {
      for (size_t side = 0; side < products_.size(); ++side) {
        float* own = sums + side * sum_count_;
        if (exists) {
          products_[side].compute(frame, thread,
                                  {prepared.rows, group.expert, tile, own, sum_stride_, streams_});
        } else {
          std::fill_n(own, sum_count_, 0.0F);
        }
      }
      for (int64_t i = 0; i < std::ssize(rows); ++i) {
        if (i + kGroupRowsAhead < std::ssize(rows)) {
          frame[result_].prefetch({rows[i + kGroupRowsAhead] * width_ + tile.first, tile.count});
        }
        finish(frame, {rows[i] * width_ + tile.first, tile.count}, sums + i * sum_stride_);
      }
    });
  }

  void finish(const Frame& frame, Range elements, float* sums) const {
    std::array<Passed, 2> passed;
    for (size_t side = 0; side < products_.size(); ++side) {
      passed[side] = {products_[side].output(), sums + side * sum_count_};
      frame[passed[side].value].write(elements, passed[side].lanes);
    }
    if (after_) {
      after_->run(frame, elements, passed);
    }
  }

  std::vector<Product> plan() {
    std::vector<Product> products;
    for (const sdk::Node* anchor : epilogue_.anchors) {
      products.emplace_back(*this, *anchor, columns_);
    }
    return products;
  }

  LeftSide::Needs needs() const {
    return {.words = !std::ranges::all_of(products_, &Product::rounds),
            .rounded = std::ranges::any_of(products_, &Product::rounds)};
  }

  const sdk::EpilogueForm& epilogue_ = std::get<sdk::EpilogueForm>(form);
  std::optional<MapStage> after_ = MapStage::of(machine.tier, epilogue_.after);
  int32_t result_ = (epilogue_.after != nullptr ? *epilogue_.after : node()).outputs[0];
  int64_t experts_ = largest(node().inputs[1], 0);
  int64_t width_ = largest(node().inputs[1], 1);
  int64_t most_rows_ = largest(node().inputs[2], 0) * largest(node().inputs[2], 1);
  int64_t columns_ = schedule[0];
  int64_t streams_ = machine.tier.bytes.usual_streams();
  /// A stride that is no power of two spreads the rows over the cache's sets.
  int64_t sum_stride_ = columns_ + kPanel;
  std::vector<Product> products_ = plan();
  int64_t wanted_rows_ = machine.tier.matrices != nullptr ? kMostMatrixRows : kMostGroupRows;
  LeftSide left_side_{*this,
                      {.left = node().inputs[0], .projections = {}},
                      needs(),
                      wanted_rows_,
                      machine.pool.threads()};
  int64_t group_rows_ = std::min(wanted_rows_, left_side_.capacity() / machine.pool.threads());
  Scratch<PreparedGroup> prepared_ = reserve_for_each_thread<PreparedGroup>(1);
  Scratch<int32_t> chosen_ = reserve_shared<int32_t>(most_rows_);
  Scratch<int64_t> starts_ = reserve_shared<int64_t>(experts_ + 2);
  Scratch<int64_t> sorted_ = reserve_shared<int64_t>(most_rows_);
  Scratch<RowGroup> groups_ = reserve_shared<RowGroup>(experts_ + 1 + most_rows_ / group_rows_);
  int64_t sum_count_ = sdk::round_up(group_rows_, kMatrixRows) * sum_stride_;
  Scratch<float> sums_ = reserve_for_each_thread<float>(std::ssize(products_) * sum_count_);
};

}  // namespace

sdk::Candidate indexed_matmul_candidate(const Setup& setup) {
  const sdk::Value& indices = setup.request.values[setup.node().inputs[2]];
  const int64_t tokens = setup.request.largest(indices.size(0));
  // Wide tiles start the MAP less often. A few tokens need narrow ones to occupy all threads.
  return {"indexed_matmul", {{"columns", {32, 64, 128, 256}, tokens > kFewRows ? 256 : 64}}};
}

OperationPointer make_indexed_matmul(const Setup& setup) {
  return std::make_shared<IndexedMatmul>(setup);
}

}  // namespace tenon::cpu
