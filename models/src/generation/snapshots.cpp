#include "generation/snapshots.hpp"

#include <algorithm>
#include <tuple>

namespace tenon::models {

Snapshots::Snapshots(int64_t sequences) : slots_(slot_count(sequences)) {
  for (int32_t number = 0; number < sequences; ++number) {
    slots_[number] = {.sequence = static_cast<uint32_t>(number), .current = true};
    current_.push_back(number);
  }
}

/// An empty slot, or else the oldest snapshot of the sequence that has most. It is -1 if the run
/// has taken all.
int32_t Snapshots::least_needed(std::span<const Move> taken) const {
  std::vector<int64_t> counts(current_.size());
  for (const Slot& slot : slots_) {
    counts[slot.sequence] += slot.position > 0 && !slot.current ? 1 : 0;
  }
  const auto need = [&](int32_t number) {
    const Slot& slot = slots_[number];
    return std::tuple(slot.position > 0, -counts[slot.sequence], slot.left_at);
  };
  int32_t least = -1;
  for (int32_t number = 0; number < std::ssize(slots_); ++number) {
    if (!slots_[number].current && (least < 0 || need(number) < need(least)) &&
        std::ranges::count(taken, number, &Move::target) == 0) {
      least = number;
    }
  }
  return least;
}

std::vector<Snapshots::Move> Snapshots::plan(std::span<const uint32_t> sequences, int64_t count) {
  std::vector<Move> moves;
  bool has_spare = true;
  for (const uint32_t sequence : sequences) {
    const int32_t own = current_[sequence];
    const Slot& slot = slots_[own];
    Move move{slot.position > 0 ? own : -1, own};
    if (has_spare && slot.position > 0 && (count > 1 || slot.is_landmark)) {
      const int32_t spare = least_needed(moves);
      has_spare = spare >= 0;
      if (has_spare) {
        slots_[spare] = {};
        move.target = spare;
      }
    }
    moves.push_back(move);
  }
  return moves;
}

void Snapshots::commit(std::span<const uint32_t> sequences, std::span<const Move> moves,
                       int64_t count) {
  for (size_t i = 0; i < sequences.size(); ++i) {
    Slot& left = slots_[current_[sequences[i]]];
    left.current = false;
    left.left_at = ++clock_;
    slots_[moves[i].target] = {sequences[i], left.position + count, true, count > 1};
    current_[sequences[i]] = moves[i].target;
  }
}

int64_t Snapshots::latest(uint32_t sequence, int64_t position) const {
  int64_t found = 0;
  for (const Slot& slot : slots_) {
    if (slot.sequence == sequence && slot.position <= position) {
      found = std::max(found, slot.position);
    }
  }
  return found;
}

void Snapshots::restore(uint32_t sequence, int64_t position) {
  slots_[current_[sequence]].current = false;
  for (int32_t number = 0; number < std::ssize(slots_); ++number) {
    Slot& slot = slots_[number];
    if (slot.sequence == sequence && slot.position > position) {
      slot = {};
    } else if (slot.sequence == sequence && slot.position == position && position > 0) {
      current_[sequence] = number;
    }
  }
  slots_[current_[sequence]] = {sequence, position, true, true};
}

}  // namespace tenon::models
