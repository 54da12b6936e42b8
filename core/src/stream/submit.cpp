// Running a stream's queued ops. A value that cannot be computed spoils no other.
#include <algorithm>

#include "stream/stream.hpp"

namespace tenon::core {
namespace {

/// Whether other work may still succeed after it.
bool is_local(const sdk::Error& error) {
  return error.status() != TENON_CANCELLED && error.status() != TENON_DEVICE_FAILED;
}

}  // namespace

std::shared_ptr<Routine> Stream::routine_for(const Segment& segment) {
  std::shared_ptr<Routine> routine = routines_.find(segment);
  const bool searches =
      static_cast<int64_t>(counts_.explorations) < options_.fusion.max_explorations;
  if (log_.wants(FusionLevel::Medium)) {
    log_.write(FusionLevel::Medium,
               text(routine ? "hit: " : "miss: ", segment.ops.size(), " ops",
                    routine || searches ? "" : ", which run unfused: no exploration is left"));
  }
  if (routine) {
    ++counts_.hits;
    return routine;
  }
  routine = std::make_shared<Routine>(context_, segment, options_, searches);
  if (searches) {
    routines_.add(routine);
    ++counts_.explorations;
  }
  return routine;
}

void Stream::run(const Segment& segment, std::span<const int32_t> cells) {
  const std::shared_ptr<Routine> routine = routine_for(segment);
  Plan& plan = routine->plan();
  results_.clear();
  for (const Routine::Port& port : routine->inputs) {
    plan.attach(port.storage, cells_[cells[port.local]].parts[port.part]);
  }
  for (const Routine::Port& port : routine->outputs) {
    plan.attach(port.storage, {results_.emplace_back(take_buffer(port.bytes))});
  }
  plan.run({}, segment.numbers);
  for (size_t i = 0; i < results_.size(); ++i) {
    const Routine::Port& port = routine->outputs[i];
    Cell& cell = cells_[cells[port.local]];
    cell.parts[port.part] = {std::move(results_[i])};
    cell.own_bytes[port.part] = port.bytes;
  }
  results_.clear();
  ++counts_.segments;
  counts_.launches += plan.info().launch_count;
}

Stream::Failures Stream::run_apart() {
  Failures failures;
  for (const Segment::Op& op : segment_.ops) {
    if (!segment_.locals[op.result].held) {
      continue;
    }
    std::vector<int32_t> cells;
    const Segment part = segment_.part_for({&op.result, 1}, cells);
    std::ranges::transform(cells, cells.begin(),
                           [&](int32_t each) { return cell_of_local_[each]; });
    try {
      run(part, cells);
      segment_.locals[op.result].producer = kNone;  // an input to those that follow
    } catch (...) {
      results_.clear();
      failures[cell_of_local_[op.result]] = std::current_exception();
    }
  }
  return failures;
}

void Stream::keep_queued(const Failures& failures) {
  std::vector<int32_t> kept;
  if (failures.empty()) {
    segment_.clear();
  } else {
    std::vector<int32_t> results;
    for (const auto& [cell, error] : failures) {
      results.push_back(cells_[cell].local);
    }
    segment_ = segment_.part_for(results, kept);
  }
  for (const int32_t cell : cell_of_local_) {
    cells_[cell].local = kNone;
  }
  for (int32_t local = 0; local < std::ssize(kept); ++local) {
    kept[local] = cell_of_local_[kept[local]];
    cells_[kept[local]].local = local;
  }
  for (const int32_t cell : cell_of_local_) {
    release_if_unused(cell);
  }
  cell_of_local_.assign(kept.begin(), kept.end());
  joining_ops_ = ops_since_best_ = 0;
  best_score_ = -1;
  trim();
}

Stream::Failures Stream::submit() {
  int32_t held = 0;
  int32_t last_held = kNone;
  for (const Segment::Op& op : segment_.ops) {
    const int32_t cell = cell_of_local_[op.result];
    segment_.locals[op.result].held = cells_[cell].holders > 0;
    if (cells_[cell].holders > 0) {
      ++held;
      last_held = cell;
    }
  }
  Failures failures;
  try {
    if (held > 0) {
      run(segment_, cell_of_local_);
    }
  } catch (const sdk::Error& error) {
    results_.clear();
    if (!is_local(error)) {
      throw;
    }
    failures = held == 1 ? Failures{{last_held, std::current_exception()}} : run_apart();
  }
  keep_queued(failures);
  return failures;
}

void Stream::flush() {
  if (const Failures failures = submit(); !failures.empty()) {
    std::rethrow_exception(failures.begin()->second);
  }
}

void Stream::flush_before_writing(const BufferFilter& is_written) {
  const Failures failures = submit();
  for (const int32_t cell : cell_of_local_) {
    for (const Region& part : cells_[cell].parts) {
      if (part.buffer && is_written(part.buffer)) {
        std::rethrow_exception(failures.begin()->second);
      }
    }
  }
}

}  // namespace tenon::core
