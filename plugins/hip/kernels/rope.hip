// ROPE. A thread has one item of a head: a pair to turn, or a column past the pairs to copy.
TN_INLINE void run_workgroup(const Arguments a) {
  if (thread_in_grid() >= a.count) {
    return;
  }
  const tn_index head_items = a.head_size - a.pairs;
  const tn_index item = tn_modulo(thread_in_grid(), head_items);
  const tn_index head = tn_quotient(thread_in_grid(), head_items);
  const tn_index row = tn_quotient(head, a.heads);
  const tn_index column = tn_modulo(head, a.heads) * a.head_size + item;
  if (item < a.pairs) {
    const tn_index columns[2] = {a.interleaved ? column + item : column,
                                 a.interleaved ? column + item + 1 : column + a.pairs};
    float pair[2];
    FOR(i, 2) { pair[i] = load_x(a, row, columns[i]); }
    rotate_pair(angle_of(a, row, item), pair);
    FOR(i, 2) { store_y(a, row, columns[i], pair[i]); }
  } else {
    store_y(a, row, column + a.pairs, load_x(a, row, column + a.pairs));
  }
}
