#include "stream/routine_cache.hpp"

#include <algorithm>

namespace tenon::core {
namespace {

constexpr size_t kMostRoutines = 512;

}  // namespace

std::shared_ptr<Routine> RoutineCache::find(const Segment& segment) {
  // A recipe says how many inputs follow it, and the order of touching gives each result's number.
  form_.clear();
  for (const Segment::Op& op : segment.ops) {
    const uintptr_t word =
        reinterpret_cast<uintptr_t>(op.recipe) | (segment.locals[op.result].held ? 1 : 0);
    const std::span<const int32_t> inputs = segment.inputs_of(op);
    form_.append(reinterpret_cast<const char*>(&word), sizeof word);
    form_.append(reinterpret_cast<const char*>(inputs.data()), inputs.size_bytes());
  }
  for (auto [each, end] = by_form_.equal_range(form_); each != end; ++each) {
    if (each->second->routine->suits(segment)) {
      entries_.splice(entries_.begin(), entries_, each->second);
      return entries_.front().routine;
    }
  }
  return nullptr;
}

void RoutineCache::add(std::shared_ptr<Routine> routine) {
  while (!entries_.empty() &&
         (entries_.size() >= kMostRoutines || bytes_ + routine->bytes() > most_bytes_)) {
    const auto oldest = std::prev(entries_.end());
    const auto [first, end] = by_form_.equal_range(oldest->form);
    by_form_.erase(
        std::find_if(first, end, [&](const auto& each) { return each.second == oldest; }));
    bytes_ -= oldest->routine->bytes();
    entries_.pop_back();
  }
  bytes_ += routine->bytes();
  entries_.push_front({form_, std::move(routine)});
  by_form_.emplace(entries_.front().form, entries_.begin());
}

void RoutineCache::clear() {
  by_form_.clear();
  entries_.clear();
  bytes_ = 0;
}

}  // namespace tenon::core
