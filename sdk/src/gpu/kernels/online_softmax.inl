// What attention kernels share, with what `define_attention` gives: a cube's rows and their keys,
// and the online softmax, which takes the keys a few at a time.

// Neighbouring rows of one group. A tile's places past `last` repeat that row, and are not stored.
TN_STRUCT(Rows) {
  tn_index batch;
  int group;
  int first;
  int last;
  int keys;  // of the sequence
  int end;   // of the sequence's rows
};

// The cube of such a tile must leave at once. PART is Attention::Part.
#define is_empty(rows) (PART != 0 && (rows).last < (rows).first)

// Up to `count` rows, from the sequence's own row `first` on.
TN_INLINE Rows rows_in_sequence(TN_PARAMETERS tn_index batch, int group, int first, int count) {
#if PART == 0
  const int begin = 0;
  const int end = a.rows;
#else
  const int begin = start_of(TN_ARGUMENTS TN_CAST(int, batch)) * a.group_heads;
  const int own = start_of(TN_ARGUMENTS TN_CAST(int, batch) + 1) * a.group_heads - begin;
  const int end = begin + ((PART == 1 ? own == a.group_heads : own > a.group_heads) ? own : 0);
#endif
  const Rows rows = {batch,
                     group,
                     begin + first,
                     tn_min(begin + first + count, end) - 1,
                     length_of(TN_ARGUMENTS batch),
                     end};
  return rows;
}

#if PART == 2
TN_INLINE int first_tile_of(TN_PARAMETERS int batch, int count) {
  return start_of(TN_ARGUMENTS batch) * a.group_heads / count + batch;
}

// A tile of `count` rows. Under a causal mask the last rows see the most keys, so they come first.
TN_INLINE Rows rows_of_tile(TN_PARAMETERS tn_index tile, int count) {
  const int number = a.rows / count + a.batches - 1 - TN_CAST(int, tn_quotient(tile, a.groups));
  int batch = 0;
  int past = a.batches;
  while (past - batch > 1) {
    const int middle = (batch + past) / 2;
    if (first_tile_of(TN_ARGUMENTS middle, count) <= number) {
      batch = middle;
    } else {
      past = middle;
    }
  }
  return rows_in_sequence(TN_ARGUMENTS batch, TN_CAST(int, tn_modulo(tile, a.groups)),
                          tn_max(number - first_tile_of(TN_ARGUMENTS batch, count), 0) * count,
                          count);
}

TN_INLINE Rows rows_across_groups(TN_PARAMETERS tn_index tile, tn_index groups, int count) {
  return rows_of_tile(TN_ARGUMENTS tile, count);
}
#else
// A tile of `count` rows, where `group` counts through all sequences. Under a causal mask the last
// rows see the most keys, so their tile comes first.
TN_INLINE Rows rows_in_group(TN_PARAMETERS tn_index group, int tile, int count) {
  return rows_in_sequence(TN_ARGUMENTS tn_quotient(group, a.groups),
                          TN_CAST(int, tn_modulo(group, a.groups)),
                          ((a.rows - 1) / count - tile) * count, count);
}

// The same, where the tiles of one group follow each other.
TN_INLINE Rows rows_of_tile(TN_PARAMETERS tn_index tile, int count) {
  const int tiles = (a.rows + count - 1) / count;
  return rows_in_group(TN_ARGUMENTS tn_quotient(tile, tiles), TN_CAST(int, tn_modulo(tile, tiles)),
                       count);
}

// The same, where the groups of all sequences, which are so many, take turns.
TN_INLINE Rows rows_across_groups(TN_PARAMETERS tn_index tile, tn_index groups, int count) {
  return rows_in_group(TN_ARGUMENTS tile % groups, TN_CAST(int, tile / groups), count);
}
#endif

TN_INLINE int position_of(TN_PARAMETERS Rows rows, int row) {
  return rows.keys - 1 - TN_CAST(int, tn_quotient(rows.end - 1 - row, a.group_heads));
}

// A row sees the keys from its first to before its end. Both grow with the row, from 0 to the
// length, and the end may be below the first.
TN_INLINE int first_key(TN_PARAMETERS Rows rows, int row) {
  return tn_clamp_to(position_of(TN_ARGUMENTS rows, row) - a.behind, rows.keys);
}

TN_INLINE int end_key(TN_PARAMETERS Rows rows, int row) {
  return tn_clamp_to(position_of(TN_ARGUMENTS rows, row) + a.ahead, rows.keys);
}

// The keys that a tile's rows see are cut into `count` shares, and this is one of them.
TN_STRUCT(KeyShare) {
  int first;
  int end;
  int count;
};

// There are at most `splits` shares, of a multiple of `turn` keys that is no less than `least`.
TN_INLINE KeyShare share_of_keys(TN_PARAMETERS Rows rows, int number, int splits, int turn,
                                 int least) {
  const int first = first_key(TN_ARGUMENTS rows, rows.first);
  const int end = end_key(TN_ARGUMENTS rows, rows.last);
  const int seen = tn_max(end - first, 0);
  const int size = (tn_max((seen + splits - 1) / splits, least) + turn - 1) / turn * turn;
  const KeyShare share = {first + number * size, first + tn_min((number + 1) * size, seen),
                          tn_max((seen + size - 1) / size, 1)};
  return share;
}

// One row, and the keys that it sees.
TN_STRUCT(VisibleKeys) {
  int row;
  int first;
  int end;
};

TN_INLINE VisibleKeys visible_keys_of(TN_PARAMETERS Rows rows, int place) {
  const int row = tn_min(rows.first + place, rows.last);
  const VisibleKeys visible = {row, first_key(TN_ARGUMENTS rows, row),
                               end_key(TN_ARGUMENTS rows, row)};
  return visible;
}

TN_INLINE float score_of(TN_PARAMETERS Rows rows, VisibleKeys visible, int key, float product) {
  return key >= visible.first && key < visible.end
             ? capped(TN_ARGUMENTS product * a.scale) +
                   mask_of(TN_ARGUMENTS rows.batch, rows.group, visible.row, key)
             : TN_MINUS_INFINITY;
}

// A key's weight, relative to that of the highest score so far. A row that has seen nothing gets
// no NaN.
TN_INLINE float weight_of(float score, float highest) {
  return expf(score - (highest == TN_MINUS_INFINITY ? 0.0f : highest));
}

// A row's total with the weight of its sink. If that overflows, the row rightly becomes zeros.
TN_INLINE float with_sink(TN_PARAMETERS int group, int row, float highest, float total) {
#if HAS_SINKS
  return total + weight_of(sink_of(TN_ARGUMENTS group, row), highest);
#else
  return total;
#endif
}

TN_INLINE float mean_of(float sum, float total) {
  return tn_to_bits(total) == 0u ? 0.0f : sum / total;
}

// One column of a row's result, over some of the keys.
TN_STRUCT(Partial) {
  float highest;
  float total;  // of the weights
  float sum;    // of the weighted values
};

// Declares the Partial `all` of `count` others, whose members are expressions of `each`.
#define MERGE_PARTIALS(all, count, its_highest, its_total, its_sum) \
  Partial all = {TN_MINUS_INFINITY, 0.0f, 0.0f};                    \
  for (int each = 0; each < (count); ++each) {                      \
    all.highest = fmaxf(all.highest, its_highest);                  \
  }                                                                 \
  for (int each = 0; each < (count); ++each) {                      \
    const float weight = weight_of(its_highest, all.highest);       \
    all.total += weight * (its_total);                              \
    all.sum += weight * (its_sum);                                  \
  }

// For partials in device memory, which are better read only once.
TN_INLINE Partial merged(Partial held, float highest, float total, float sum) {
  const float top = fmaxf(held.highest, highest);
  const float older = weight_of(held.highest, top);
  const float newer = weight_of(highest, top);
  const Partial both = {top, held.total * older + total * newer, held.sum * older + sum * newer};
  return both;
}

TN_INLINE void store_mean(TN_PARAMETERS Rows rows, int place, int column, float sum, float total) {
  store_result(TN_ARGUMENTS rows.batch, rows.group, rows.first + place, column,
               mean_of(sum, total));
}

// Stores the Partial of all of a row's keys.
TN_INLINE void store_whole(TN_PARAMETERS Rows rows, int place, int column, Partial all) {
  store_mean(TN_ARGUMENTS rows, place, column, all.sum,
             with_sink(TN_ARGUMENTS rows.group, rows.first + place, all.highest, all.total));
}
