// What attention kernels share: the sizes of an ATTENTION, and access to its operands.
//
// The query heads of one group share its keys, so kernels work on a group's *rows*: row r is query
// r / a.group_heads, in the group's head r % a.group_heads.
//
// A ragged attention runs in two parts, so that each sequence gets the kernel that suits it: first
// the sequences of one query, and then those of several. Its rows count through all sequences. A
// part has tiles for as many rows as it could have, and the cubes of an empty tile leave at once.
#pragma once

#include "tenon/sdk/gpu/access.hpp"

namespace tenon::sdk::gpu {

class Attention {
 public:
  enum Input : uint8_t { kQueries, kKeys, kValues, kLengths, kMask, kPages, kSinks, kStarts };
  enum Part : uint8_t { kWhole, kSingleQueries, kSeveralQueries };

  /// Declines 2^30 rows or keys, or more.
  Attention(const Plan& plan, const Node& attention, Part computed = kWhole);

  /// kNone if it is absent.
  int32_t input(Input which) const { return node->input(which); }
  /// Declines an empty head, and one that is wider than the kernels take.
  void check_heads(int64_t most_key_size, int64_t most_value_size) const;
  /// The tiles of so many rows, in all groups of all sequences.
  LaunchInteger tiles(int64_t tile_rows) const;
  int64_t most_tiles(const Plan& plan, int64_t tile_rows) const;
  /// The elements of a sequence's keys and values.
  int64_t most_cached() const { return most_keys * groups * (key_size + value_size); }

  const Node* node;
  Part part;
  Dim batches;
  Dim queries;  // that a sequence may have
  Dim keys;     // that a sequence may have, in all its pages
  int64_t groups = 1;
  int64_t group_heads = 1;
  int64_t key_size = 0;
  int64_t value_size = 0;
  LaunchInteger rows;  // of a group
  int64_t most_rows = 0;
  int64_t most_keys = 0;
};

/// The target's strategies, and for a ragged attention those of its two parts together.
Strategies attention_strategies(const Plan& plan, const Node& attention);

/// Defines the macros KEY_SIZE, VALUE_SIZE, RUN and PART, the ints a.rows, a.groups and
/// a.group_heads, the float a.scale, and these. `batch` is a tn_index, and the other numbers are
/// ints. The file "online_softmax" builds a cube's rows and their keys on them.
///
///   int length_of(batch)
///   void load_query(batch, group, row, column, float values[RUN])
///   void load_key(batch, group, key, column, float values[RUN]), and load_value likewise
///   float mask_of(batch, group, row, key)               0 without a mask
///   float capped(float score)                           the soft cap, if any, of a scaled score
///   float sink_of(group, row)                           only if the macro HAS_SINKS is 1
///   void store_result(batch, group, row, column, float value)
///
/// A column to load is a multiple of RUN, and what lies past a head's end is 0. The output may
/// share the queries' memory, so a row is stored only after its last load.
void define_attention(Source& source, const Attention& attention, int run);

/// Defines `int start_of(int batch)`: the first query of a sequence of a ragged attention, and for
/// a.batches the number of all queries. Otherwise it is 0.
void define_starts(Source& source, const Attention& attention);
/// The size of a page as kernel code reads it. Usual sizes are compiled in, to spare a division.
std::string page_size_of(Source& source, const Attention& attention);

/// Defines `capped` alone.
void define_soft_cap(Source& source, const Attention& attention);

/// A kernel that may split the keys. A cube has a tile of ROWS rows and one of a.splits shares of
/// their keys, and ends with `finish_share` of the file "attention_shares".
struct SplitKernel {
  std::string file;
  int64_t units = 0;
  int64_t rows = 1;
  int run = 1;
  std::vector<std::pair<std::string, int64_t>> constants;  // any others
  int64_t shared_bytes = 0;
  std::function<void(Source&)> define{};  // whatever else the file needs
};

/// With several splits, the file "attention_merge" follows.
void add_split_keys(Plan& plan, const Attention& attention, const SplitKernel& kernel,
                    int64_t splits);
/// The candidate has the file's name.
Strategy split_keys_strategy(const Attention& attention, const SplitKernel& kernel,
                             int64_t usual_splits);

}  // namespace tenon::sdk::gpu
