// The end of attention_few, where it split the keys. A thread merges the shares of one result.
#include "online_softmax.hip"

TN_INLINE void run_workgroup(const Arguments a) {
  if (thread_in_grid() >= a.count) {
    return;
  }
  const tn_index number = thread_in_grid() / VALUE_SIZE;
  const int column = (int)(thread_in_grid() % VALUE_SIZE);
  const Partial* const shares =
      (const Partial*)a.shares + (tn_long)number * a.splits * VALUE_SIZE + column;
  const Partial all = merged(a.splits, [&](int i) { return shares[i * VALUE_SIZE]; });
  const tn_index group = tn_quotient(number, a.rows);
  store_result(a, tn_quotient(group, a.groups), (int)tn_modulo(group, a.groups),
               (int)tn_modulo(number, a.rows), column, mean_of(all.sum, all.total));
}
