// Where the cubes of `split_keys_strategy` leave their results. With SPLITS_KEYS that is scratch
// memory, in which each share of a row is its highest score, its total and its sums.
#include "online_softmax"

// `row` counts through all groups and sequences.
#define share_at(row, share) \
  (a.shares + (TN_CAST(tn_long, row) * a.splits + (share)) * (8 + 4 * VALUE_SIZE))

TN_INLINE void finish_share(TN_PARAMETERS Rows rows, int place, int share, int column,
                            Partial all) {
#if SPLITS_KEYS
  const tn_long group = TN_CAST(tn_long, rows.batch) * a.groups + rows.group;
  const tn_address kept = share_at((group + 1) * a.rows - (rows.end - rows.first) + place, share);
  tn_store_bits32(kept + 8 + 4 * column, tn_to_bits(all.sum));
  if (column == 0) {
    tn_store_bits32(kept, tn_to_bits(all.highest));
    tn_store_bits32(kept + 4, tn_to_bits(all.total));
  }
#else
  store_whole(TN_ARGUMENTS rows, place, column, all);
#endif
}
