// What attention's kernels share: a workgroup's rows, and the online softmax, which takes the keys
// a few at a time.

// The kRows rows from `first` of one group. Those past `last` repeat it, and are not stored.
struct Rows {
  tn_index batch;
  int group;
  int first;
  int last;
  int keys;  // of the sequence
};

// Under a causal mask the last rows see the most keys, so their tiles come first.
template <int kRows>
TN_INLINE Rows rows_of_tile(const Arguments a, tn_index tile) {
  const int tiles = divide_up(a.rows, kRows);
  const int first = (tiles - 1 - (int)tn_modulo(tile, tiles)) * kRows;
  const tn_index group = tn_quotient(tile, tiles);
  const tn_index batch = tn_quotient(group, a.groups);
  return {batch, (int)tn_modulo(group, a.groups), first, lesser(first + kRows, a.rows) - 1,
          length_of(a, batch)};
}

// One row, and the keys before `limit` that it sees.
struct VisibleKeys {
  int row;
  int first;
  int end;
};

TN_INLINE VisibleKeys visible_keys_of(const Arguments a, const Rows& rows, int place, int limit) {
  const int row = lesser(rows.first + place, rows.last);
  return {row, first_key(a, rows.keys, row), lesser(end_key(a, rows.keys, row), limit)};
}

TN_INLINE float score_of(const Arguments a, const Rows& rows, const VisibleKeys& visible, int key,
                         float product) {
  return key >= visible.first && key < visible.end
             ? product * a.scale + mask_of(a, rows.batch, rows.group, visible.row, key)
             : MINUS_INFINITY;
}

// A key's weight, relative to that of the highest score so far.
TN_INLINE float weight_of(float score, float highest) {
  return expf(score - (highest == MINUS_INFINITY ? 0.0f : highest));
}

TN_INLINE float mean_of(float sum, float total) { return total == 0.0f ? 0.0f : sum / total; }

// One column of a row's result, over some of the keys.
struct Partial {
  float highest;
  float total;  // of the weights
  float sum;    // of the weighted values
};

// `part(i)` gives each of `count` partials.
template <class Part>
TN_INLINE Partial merged(int count, Part part) {
  Partial all{MINUS_INFINITY, 0.0f, 0.0f};
  for (int i = 0; i < count; ++i) {
    all.highest = fmaxf(all.highest, part(i).highest);
  }
  for (int i = 0; i < count; ++i) {
    const Partial one = part(i);
    const float weight = weight_of(one.highest, all.highest);
    all.total += weight * one.total;
    all.sum += weight * one.sum;
  }
  return all;
}
