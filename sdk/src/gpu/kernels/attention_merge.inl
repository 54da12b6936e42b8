// The end of attention whose keys were split. A unit merges the shares of one column of one row.
#include "attention_shares"

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  if (unit >= a.count - cube * UNITS) {
    return;
  }
  const tn_index row = (cube * UNITS + unit) / VALUE_SIZE;
  const int column = TN_CAST(int, (cube * UNITS + unit) % VALUE_SIZE);
  const tn_index group = tn_quotient(row, a.rows);
  const Rows rows = rows_in_sequence(TN_ARGUMENTS tn_quotient(group, a.groups),
                                     TN_CAST(int, tn_modulo(group, a.groups)),
                                     TN_CAST(int, tn_modulo(row, a.rows)), 1);
  if (is_empty(rows)) {
    return;
  }
  Partial all = {TN_MINUS_INFINITY, 0.0f, 0.0f};
  TN_UNROLL_LOADS(8) for (int share = 0; share < a.splits; ++share) {
    const tn_address kept = share_at(row, share);
    all = merged(all, tn_from_bits(tn_load_bits32(kept)), tn_from_bits(tn_load_bits32(kept + 4)),
                 tn_from_bits(tn_load_bits32(kept + 8 + 4 * column)));
  }
  store_whole(TN_ARGUMENTS rows, 0, column, all);
}

#include "each_unit"
