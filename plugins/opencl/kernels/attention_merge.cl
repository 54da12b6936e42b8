// Joins the shares that attention_split left. A work-item has one column of one row.
#include "online_softmax.cl"

KERNEL tenon_attention_merge(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  const tn_index item = (tn_index)get_global_id(0);
  if (item >= a.count) {
    return;
  }
  const tn_index row = item / VALUE_SIZE;
  const int column = (int)(item % VALUE_SIZE);
  OnlineSoftmax all = empty_softmax();
  UNROLL_8_ON_GPU for (int share = 0; share < a.splits; ++share) {
    const global float* const kept = share_at(a.shares, row, a.splits, share);
    all = merge_softmax(all, vload2(0, kept), kept[2 + column]);
  }
  const tn_index group = tn_quotient(row, a.rows);
  store_result(a, tn_quotient(group, a.groups), (int)tn_modulo(group, a.groups),
               (int)tn_modulo(row, a.rows), column, result_of(all));
}
