// Which slot of the recurrent layers' states holds which sequence, at which position.
//
// Such a state cannot be cut back as a cache of keys can. But a run may leave its result in another
// slot than it started from, and the first then stays as a snapshot, at no cost in time.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenon::models {

class Snapshots {
 public:
  /// The slots of one sequence in a run. A source of -1 stands for the state before any token.
  struct Move {
    int32_t source = -1;
    int32_t target = -1;
  };

  /// A slot of a large model has about 100 MB, so all sequences share a few spare ones.
  static int64_t slot_count(int64_t sequences) { return sequences + 3 + sequences / 4; }

  explicit Snapshots(int64_t sequences);

  /// For a run of `count` tokens of each sequence. The run may fail, and `commit` follows if not.
  std::vector<Move> plan(std::span<const uint32_t> sequences, int64_t count);
  void commit(std::span<const uint32_t> sequences, std::span<const Move> moves, int64_t count);

  /// The latest position up to this one that a slot holds of the sequence, or 0.
  int64_t latest(uint32_t sequence, int64_t position) const;
  /// Goes back to a position that `latest` gave.
  void restore(uint32_t sequence, int64_t position);

 private:
  struct Slot {
    uint32_t sequence = 0;
    int64_t position = 0;  // 0 for a slot that holds nothing
    bool current = false;
    /// A prompt ended here, or a rewind did: a later rewind is likely to come here.
    bool is_landmark = false;
    uint64_t left_at = 0;  // by `clock_`
  };

  int32_t least_needed(std::span<const Move> taken) const;

  std::vector<Slot> slots_;
  std::vector<int32_t> current_;  // of each sequence
  uint64_t clock_ = 0;
};

}  // namespace tenon::models
