// What layers keep between runs: rows of keys and values, and the states of recurrent layers.
#pragma once

#include <map>

#include "layers/inputs.hpp"

namespace tenon::models {

/// A multiple of the fast kernels' tiles of keys, or half of one.
constexpr int64_t kPageTokens = 64;

constexpr int64_t pages_for(int64_t tokens) { return (tokens + kPageTokens - 1) / kPageTokens; }

struct CacheSettings : RunLimits {
  std::vector<TenonType> types{};  // of each layer's keys and values
  int64_t length = 1;
  int64_t slots = 1;  // of a recurrent state: one for each sequence, and the snapshots
  /// With pages, all sequences share each cache. Without, each has its own rows in it.
  int64_t pages = 0;
  int64_t window_pages = 0;  // those of sliding layers
};

/// What a session must know of the caches that its layers have made.
struct CacheLayout {
  /// The cache of a sliding layer, in which position p has the row p % rows.
  struct Ring {
    int64_t window;
    int64_t rows;
  };
  struct Reader {
    int64_t window;
    uint64_t row_bytes;
  };

  struct PagedState {
    std::string name;
    uint64_t page_bytes;
    bool slides;
  };

  std::vector<Ring> rings;  // with pages, those that there would be without
  std::vector<PagedState> paged_states;
  bool takes_ragged_runs = true;
  std::vector<Reader> readers;
  uint64_t recurrent_bytes = 0;  // of one slot, in all layers

  /// The widest window of a ring, or 0.
  int64_t window() const;
  /// What one step reads.
  uint64_t step_bytes(int64_t position) const;
  /// The earliest position that rings can go on from, once they have held so many tokens.
  int64_t earliest_position(int64_t length) const;
};

class Caches {
 public:
  /// Each is [sequences, rows, heads, head size], or [pages, kPageTokens, heads, head size].
  struct KeysAndValues {
    Value keys;
    Value values;
    uint64_t row_bytes = 0;
    int64_t rows = 0;  // that a sequence has
  };

  Caches(Graph graph, Inputs& inputs, CacheSettings settings);

  int64_t length() const { return settings_.length; }
  /// The keys that attention has for each sequence: the length, in whole pages.
  int64_t capacity() const;
  const CacheLayout& layout() const { return layout_; }

  /// Adds the run's [tokens, heads, size] to a layer's cache. Without `values`, the cache has only
  /// keys.
  KeysAndValues& store(int64_t layer, const Value& keys, const Value& values, int64_t window);
  const KeysAndValues& of(int64_t layer) const { return stored_.at(layer); }
  /// Causal attention of [tokens, heads, size] over a cache, as [tokens, heads * value size].
  Value attend(const Value& queries, const KeysAndValues& cache, AttentionOptions options);

  /// Adds [tokens, size] to an f32 cache that has `rows` for each sequence, which are at least the
  /// capacity. Returns all rows of the run's sequences.
  Value store_and_read(const std::string& name, const Value& fresh, int64_t rows);

  /// A state of f32 [slots, ...each].
  Value recurrent(const std::string& name, Shape each);
  StateSlots slots();

 private:
  int64_t rows_for(int64_t window) const;
  bool paged() const { return settings_.pages > 0; }
  Value paged_places(bool slides);
  Value page_table(bool slides);
  Value places(int64_t rows);
  Value pages(int64_t rows);
  Value sequence_numbers();
  Value add_rows(const std::string& name, TenonType type, const Value& fresh, int64_t rows);

  Graph graph_;
  Inputs& inputs_;
  CacheSettings settings_;
  CacheLayout layout_;
  std::map<int64_t, KeysAndValues> stored_;
  /// Both by the rows that a sequence has in a cache. With pages, by whether it slides.
  std::map<int64_t, Value> places_;
  std::map<int64_t, Value> pages_;
  Value sequence_numbers_;
  StateSlots slots_;
};

}  // namespace tenon::models
