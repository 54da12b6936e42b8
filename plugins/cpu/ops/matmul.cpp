// A MatmulForm. The left rows are prepared once; then each task computes a tile of one projection,
// and takes it through the projection's MAP, RoPE and scatter while it is in the cache.
#include <numeric>
#include <ranges>

#include "ops/product.hpp"

namespace tenon::cpu {
namespace {

/// A multiple of the rows that every tier's kernels take at once.
constexpr int64_t kRowStep = 12;
constexpr int64_t kMostRows = 43 * kRowStep;
/// With fewer rows for each thread, reading all the weights costs more than sharing the rows.
constexpr int64_t kLeastBand = 4 * kRowStep;
constexpr int64_t kRowsAhead = 6;
/// Tasks for each thread, so that they end together though some are slower.
constexpr int64_t kTasksForThread = 4;
/// Multiply-adds that repay waking another thread.
constexpr int64_t kParallelWork = int64_t{1} << 17;

/// The most rows that can share one right side.
int64_t most_rows(const sdk::Request& request, const sdk::MatmulForm& form) {
  const sdk::Value& left = request.values[form.left];
  int64_t rows = 1;
  for (int axis = 0; axis + 1 < left.rank(); ++axis) {
    rows = std::min(rows * std::min(request.largest(left.size(axis)), kMostRows), kMostRows);
  }
  return rows;
}

int64_t width_of(const sdk::Request& request, const sdk::Projection& projection) {
  return request.largest(request.values[projection.products[0]->outputs[0]].size(-1));
}

int64_t most_columns(const sdk::Request& request, const sdk::MatmulForm& form) {
  int64_t columns = 0;
  for (const sdk::Projection& projection : form.projections) {
    columns += width_of(request, projection);
  }
  return columns;
}

/// The bytes of weights that one column of a projection reads.
double column_bytes(const sdk::Request& request, const sdk::Projection& projection) {
  double bytes = 0;
  for (const sdk::Node* product : projection.products) {
    const sdk::Value& weights = request.values[product->inputs[1]];
    const auto depth = static_cast<double>(request.largest(weights.size(-1)));
    bytes += weights.scheme ? depth * static_cast<double>(weights.scheme->block_bytes) /
                                  static_cast<double>(weights.scheme->block)
                            : depth * sdk::type_bytes(weights.type);
  }
  return bytes;
}

/// A few rows wait for their weights, and one core fetches only so fast. So no task reads more
/// than this, which narrows the tiles of a small matrix such as a router's.
double most_task_bytes(const Setup& setup, const sdk::MatmulForm& form) {
  double bytes = 0;
  for (const sdk::Projection& projection : form.projections) {
    bytes += static_cast<double>(width_of(setup.request, projection)) *
             column_bytes(setup.request, projection);
  }
  return bytes / (2 * setup.machine.pool.threads());
}

/// A schedule's values, in the order of its axes: `columns`, then `streams` or else `rows` and
/// `bands`.
struct Tiling {
  int64_t columns;
  int64_t streams;
  int64_t rows;
  bool bands;

  Tiling(const Tier& tier, const sdk::Schedule& schedule, int64_t most_rows)
      : columns(schedule[0]),
        streams(schedule.size() == 2 ? schedule[1] : tier.bytes.usual_streams()),
        rows(schedule.size() == 3 ? std::min(schedule[1], most_rows) : most_rows),
        bands(schedule.size() == 3 && schedule[2] != 0) {}
};

class Projection {
 public:
  Projection(Operation& owner, const sdk::Projection& form, const Tiling& tiling)
      : form_(form),
        after_(MapStage::of(owner.machine.tier, form.after)),
        streams_(tiling.streams) {
    int64_t step = kTileColumns;
    int64_t wanted = tiling.columns;
    if (tiling.rows <= kFewRows) {
      const double fitting = most_task_bytes(owner, std::get<sdk::MatmulForm>(owner.form)) /
                             std::max(column_bytes(owner.request, form), 1.0);
      wanted = std::clamp(static_cast<int64_t>(fitting) / kPanel * kPanel, kPanel, wanted);
      // Only a single row wastes nothing on a panel without a partner.
      step = tiling.rows == 1 && wanted == kPanel ? kPanel : step;
    }
    if (form.rope != nullptr) {
      step = std::lcm(step, rope_.emplace(owner, *form.rope).head_size());
    }
    const int64_t width = std::max<int64_t>(width_of(owner.request, form), 1);
    const int64_t even = sdk::divide_up(width, sdk::divide_up(width, wanted));
    columns_ = std::min(sdk::round_up(even, step), sdk::round_up(width, kTileColumns));
    for (const sdk::Node* node : form.products) {
      products_.emplace_back(owner, *node, columns_);
      touched_.push_back(node->outputs[0]);
    }
    if (form.after != nullptr) {
      touched_.insert(touched_.end(), form.after->inputs.begin(), form.after->inputs.end());
      touched_.insert(touched_.end(), form.after->outputs.begin(), form.after->outputs.end());
    }
    std::erase_if(touched_,
                  [&](int32_t value) { return owner.value(value).role == TENON_ROLE_INTERNAL; });
    // A stride that is no power of two spreads the rows over the cache's sets.
    sum_stride_ = sdk::round_up(columns_, kTileColumns) + kPanel;
    sum_count_ = (tiling.rows > 1 ? sdk::round_up(tiling.rows, kMatrixRows) : 1) * sum_stride_;
  }

  const std::vector<Product>& products() const { return products_; }
  int64_t scratch_floats() const { return std::ssize(products_) * sum_count_; }
  int64_t width(const Frame& frame) const { return frame[products_[0].output()].size(-1); }
  int64_t tiles(const Frame& frame) const { return sdk::divide_up(width(frame), columns_); }

  /// Computes tile number `number` of rows that start at `first_row`, and all share a batch's
  /// weights.
  void run(const Frame& frame, int thread, const LeftRows& left, int64_t first_row, int64_t number,
           float* sums) const {
    const Range columns = Range{0, width(frame)}.piece(number, columns_);
    const int64_t matrix = first_row / frame[products_[0].output()].size(-2);
    std::array<Destination, 2> destinations;
    size_t count = 0;
    for (const int32_t value : touched_ | std::views::reverse) {
      if (const View& view = frame[value]; view.dense() && count < destinations.size()) {
        const int64_t bytes = view.storage().element_bytes;
        destinations[count++] = {view.element(first_row * width(frame) + columns.first),
                                 width(frame) * bytes, bytes};
      }
    }
    for (size_t i = 0; i < products_.size(); ++i) {
      products_[i].compute(frame, thread,
                           {left, matrix, columns, sums + i * sum_count_, sum_stride_, streams_,
                            std::span(destinations).first(i + 1 == products_.size() ? count : 0)});
    }
    // A tile's rows lie too far apart for the processor to see them coming. A product of floats
    // has already asked for them.
    const std::span<const int32_t> awaited =
        products_.back().rounds() ? std::span(touched_) : std::span<const int32_t>();
    for (int64_t row = 0; row < left.count; ++row) {
      for (const int32_t value :
           awaited.first(row + kRowsAhead < left.count ? awaited.size() : 0)) {
        frame[value].prefetch(
            {(first_row + row + kRowsAhead) * width(frame) + columns.first, columns.count});
      }
      finish(frame, thread, first_row + row, columns, sums + row * sum_stride_);
    }
  }

 private:
  void finish(const Frame& frame, int thread, int64_t row, Range columns, float* values) const {
    const Range elements{row * width(frame) + columns.first, columns.count};
    std::array<Passed, 2> sums;
    for (size_t i = 0; i < products_.size(); ++i) {
      sums[i] = {products_[i].output(), values + i * sum_count_};
      frame[sums[i].value].write(elements, sums[i].lanes);
    }
    if (after_) {
      const bool continues = form_.rope != nullptr || form_.scatter != nullptr;
      after_->run(frame, elements, sums,
                  continues ? Passed{form_.after->outputs[0], values} : Passed{});
    }
    if (rope_) {
      rope_->rotate(frame, thread, row, values, columns.count);
      frame[form_.rope->outputs[0]].write(elements, values);
    }
    if (form_.scatter != nullptr) {
      const View& table = frame[form_.scatter->outputs[0]];
      const int64_t index = frame[form_.scatter->inputs[1]].index(row);
      if (index >= 0 && index < table.size(0)) {
        table.write({index * width(frame) + columns.first, columns.count}, values);
      }
    }
  }

  sdk::Projection form_;
  std::vector<Product> products_;
  std::vector<int32_t> touched_;  // the values in memory that have the product's shape
  std::optional<MapStage> after_;
  std::optional<RopeStage> rope_;
  int64_t streams_;
  int64_t columns_ = 0;
  int64_t sum_stride_ = 0;
  int64_t sum_count_ = 0;
};

class Matmul : public Operation {
 public:
  explicit Matmul(const Setup& setup) : Operation(setup) {
    int64_t floats = 0;
    for (const Projection& projection : projections_) {
      floats = std::max(floats, projection.scratch_floats());
    }
    sums_ = reserve_for_each_thread<float>(floats);
  }

  void run(const Frame& frame) const override {
    const int64_t rows = frame[left_].rows();
    if (rows == 0) {
      return;
    }
    const int64_t group = rows_sharing_weights(frame);
    const int64_t capacity = left_side_.capacity();
    if (tiling_.bands && group >= kLeastBand &&
        std::min(rows, capacity) >= kLeastBand * frame.pool.threads()) {
      run_bands(frame, rows / group, group);
      return;
    }
    if (group <= capacity) {
      for_pieces({0, rows}, capacity / group * group,
                 [&](Range part) { pass(frame, part, group); });
      return;
    }
    const int64_t even = sdk::divide_up(group, sdk::divide_up(group, capacity));
    for_pieces({0, rows}, group, [&](Range whole) {
      for_pieces(whole, std::min(capacity, sdk::round_up(even, kRowStep)),
                 [&](Range part) { pass(frame, part, part.count); });
    });
  }

 private:
  std::vector<Projection> plan() {
    std::vector<Projection> projections;
    projections.reserve(products_.projections.size());
    for (const sdk::Projection& projection : products_.projections) {
      if (projection.scatter != nullptr &&
          !sdk::is_float(value(projection.scatter->inputs[0]).type)) {
        sdk::decline("only floats are scattered after a matmul");
      }
      projections.emplace_back(*this, projection, tiling_);
    }
    return projections;
  }

  LeftSide::Needs needs() const {
    LeftSide::Needs found;
    for (const Projection& projection : projections_) {
      for (const Product& product : projection.products()) {
        (product.rounds() ? found.rounded : found.words) = true;
      }
    }
    return found;
  }

  /// The rows of a batch, and of the following batches that broadcast the same weights.
  int64_t rows_sharing_weights(const Frame& frame) const {
    const View& weights = frame[projections_[0].products()[0].weights()];
    int64_t rows = frame[left_].size(-2);
    for (int axis = weights.geometry().rank - 3;
         axis >= 0 && (weights.stride(axis) == 0 || weights.size(axis) == 1); --axis) {
      rows *= weights.size(axis);
    }
    return rows;
  }

  /// Each task prepares a band of rows and takes it through all the columns, so that no row passes
  /// from one core's cache to another's.
  void run_bands(const Frame& frame, int64_t groups, int64_t group) const {
    const int64_t threads = frame.pool.threads();
    const int64_t tallest = std::min(tiling_.rows, left_side_.capacity() / threads / 4 * 4);
    const int64_t bands =
        sdk::round_up(sdk::divide_up(group, tallest), threads / std::gcd(threads, groups));
    frame.pool.run(groups * bands, [&](int64_t task, int thread) {
      const auto start = [&](int64_t band) {
        return std::min(group, sdk::round_up(band * group / bands, 4));
      };
      const int64_t band = task % bands;
      const Range rows{task / bands * group + start(band), start(band + 1) - start(band)};
      if (rows.count == 0) {
        return;
      }
      const LeftRows left = left_side_.prepare_alone(frame, thread, rows);
      for (const Projection& projection : projections_) {
        for (int64_t number = 0; number < projection.tiles(frame); ++number) {
          projection.run(frame, thread, left, rows.first, number, frame.at(sums_, thread));
        }
      }
    });
  }

  /// Computes rows that consist of whole groups, each of which shares its weights.
  void pass(const Frame& frame, Range rows, int64_t group) const {
    const LeftRows left = left_side_.prepare(frame, rows, group);
    int64_t tiles = 0;
    int64_t width = 0;
    for (const Projection& projection : projections_) {
      tiles += projection.tiles(frame);
      width += projection.width(frame) * std::ssize(projection.products());
    }
    if (tiles == 0) {
      return;
    }
    const int64_t groups = rows.count / group;
    const bool parallel = rows.count * width * (frame[left_].size(-1) + 1) >= kParallelWork;
    // Each task decodes its weights, which on a matrix unit takes as long as 32 rows do.
    const bool matrices = left.rounding == Rounding::kBf16Pairs;
    const int64_t wanted = parallel ? (matrices ? 1 : kTasksForThread) * frame.pool.threads() : 1;
    const int64_t step = matrices ? 2 * kMatrixRows : kRowStep;
    const int64_t cuts =
        std::max(sdk::divide_up(group, tiling_.rows), sdk::divide_up(wanted, groups * tiles));
    const int64_t height = std::min(tiling_.rows, sdk::round_up(sdk::divide_up(group, cuts), step));
    const int64_t blocks = sdk::divide_up(group, height);
    const auto run_task = [&](int64_t task, int thread) {
      const int64_t block = task / tiles;
      const Range own = Range{block / blocks * group, group}.piece(block % blocks, height);
      int64_t number = task % tiles;
      const Projection* projection = projections_.data();
      for (; number >= projection->tiles(frame); ++projection) {
        number -= projection->tiles(frame);
      }
      projection->run(frame, thread, left.slice(own), rows.first + own.first, number,
                      frame.at(sums_, thread));
    };
    const int64_t tasks = groups * blocks * tiles;
    frame.for_ranges(tasks, parallel ? 1 : tasks, [&](Range range, int thread) {
      for (int64_t task = range.first; task < range.end(); ++task) {
        run_task(task, thread);
      }
    });
  }

  const sdk::MatmulForm& products_ = std::get<sdk::MatmulForm>(form);
  int32_t left_ = products_.left;
  Tiling tiling_{machine.tier, schedule, most_rows(request, products_)};
  std::vector<Projection> projections_ = plan();
  LeftSide left_side_{
      *this, products_, needs(),
      std::max(kMostRows, tiling_.bands ? tiling_.rows* machine.pool.threads() : 0)};
  Scratch<float> sums_;
};

}  // namespace

sdk::Candidate matmul_candidate(const Setup& setup) {
  const auto& [machine, request, any_form, schedule] = setup;
  const auto& form = std::get<sdk::MatmulForm>(any_form);
  const auto with_columns = [](int64_t usual) {
    return sdk::Candidate{"matmul", {{"columns", {32, 64, 128, 256, 512}, usual}}};
  };
  const int64_t rows = most_rows(request, form);
  const bool floats = std::ranges::none_of(form.projections, [&](const sdk::Projection& each) {
    return setup.request.values[each.products[0]->inputs[1]].scheme.has_value();
  });
  const int64_t share = most_columns(request, form) / (kTasksForThread * machine.pool.threads());
  if (rows > 4 * kRowStep) {
    // The MAP after a product costs as much to start as to run on 64 columns. Quantized weights are
    // unpacked again for each task, so theirs have as many rows as can be, and are narrow where
    // that leaves too few tasks.
    const int64_t narrow = share >= 256 ? 128 : share >= 64 ? 64 : 32;
    const bool integers = request.values[form.left].type == TENON_TYPE_I8;
    sdk::Candidate candidate = with_columns(integers ? 512 : floats ? 256 : narrow);
    candidate.axes.push_back({"rows",
                              {4 * kRowStep, 11 * kRowStep, 22 * kRowStep, kMostRows},
                              floats ? 11 * kRowStep : kMostRows});
    candidate.axes.push_back({"bands", {0, 1}, floats ? 1 : 0});
    return candidate;
  }
  if (rows > 1 || floats) {
    return with_columns(64);
  }
  // A task is as wide as the most streams, if that leaves enough tasks.
  const int64_t streams = machine.tier.bytes.usual_streams();
  sdk::Candidate candidate = with_columns(share >= 128 ? 128 : 64);
  candidate.axes.push_back({"streams", {1, 2, 4, kMostStreams}, streams});
  return candidate;
}

OperationPointer make_matmul(const Setup& setup) { return std::make_shared<Matmul>(setup); }

}  // namespace tenon::cpu
