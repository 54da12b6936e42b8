// A lazy stream: ops are queued, and run as one segment when a value is needed.
#pragma once

#include <exception>

#include "stream/routine_cache.hpp"
#include "tenon/stream.h"

namespace tenon::core {

class Stream : public Backlog {
 public:
  explicit Stream(std::shared_ptr<Context> context);
  ~Stream() override;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  TenonValueId add_tensor(const Tensor& tensor);
  TenonValueId add_number(double number);
  TenonValueId apply(std::string_view op, std::span<const TenonValueId> inputs,
                     std::span<const TenonArgument> arguments);
  void drop(TenonValueId value);
  const TenonValueInfo& info(TenonValueId value) const { return at(value).kind->info; }

  void flush() override;
  void flush_before_writing(const BufferFilter& is_written) override;
  bool release_idle_memory() override;
  /// With `shared`, the caller may keep the tensor's memory.
  Tensor evaluate(TenonValueId value, bool shared);
  TenonStreamStatistics statistics() const;

 private:
  /// The memory of one or more values, which are views of it.
  struct Cell {
    const Kind* kind = nullptr;
    std::array<Region, 3> parts{};
    std::array<uint64_t, 3> own_bytes{};  // of the buffers that only the stream has seen
    double number = 0;
    int32_t holders = 0;
    int32_t local = kNone;  // while the segment touches it
  };
  struct Value {
    int32_t cell = kNone;
    const Kind* kind = nullptr;
  };

  const Value& at(TenonValueId value) const;
  int32_t add_cell(Cell cell);
  TenonValueId add_value(int32_t cell, const Kind* kind);
  void release_if_unused(int32_t cell);
  Buffer take_buffer(uint64_t bytes);
  int32_t local_of(int32_t cell);
  void enqueue(const Recipe& recipe, std::span<const TenonValueId> inputs, int32_t result);
  bool should_close() const;
  /// The errors of the held values that could not be computed, by their cells.
  using Failures = std::map<int32_t, std::exception_ptr>;
  /// Runs what can run. Only the ops that those values need stay queued.
  Failures submit();
  Failures run_apart();
  /// `cells` has that of each local.
  void run(const Segment& segment, std::span<const int32_t> cells);
  std::shared_ptr<Routine> routine_for(const Segment& segment);
  void keep_queued(const Failures& failures);
  void trim();

  std::shared_ptr<Context> context_;
  const FusionLog& log_;
  CompileOptions options_;
  uint64_t memory_share_;
  Recipes recipes_;
  RoutineCache routines_;
  TenonStreamStatistics counts_{};

  std::vector<Cell> cells_;
  std::vector<int32_t> free_cells_;
  std::vector<Value> values_;
  std::vector<TenonValueId> free_values_;
  std::unordered_map<uint64_t, std::vector<Buffer>> spare_buffers_;
  uint64_t spare_bytes_ = 0;

  Segment segment_;
  std::vector<int32_t> cell_of_local_;
  int64_t joining_ops_ = 0;  // those that may share a launch with an op that they read
  int64_t best_score_ = -1;
  int64_t ops_since_best_ = 0;
  // Kept, so that an op need not allocate.
  std::vector<const Kind*> input_kinds_;
  std::vector<double> input_numbers_;
  std::vector<Buffer> results_;
};

}  // namespace tenon::core
