// ROPE. Each work-item turns one pair of a head, or copies one of the columns after its pairs.
KERNEL tenon_rope(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  const tn_index item = (tn_index)get_global_id(0);
  if (item >= a.count) {
    return;
  }
  const tn_index head = tn_quotient(item, a.head_size - a.pairs);
  const tn_index place = item - head * (a.head_size - a.pairs);
  const tn_index row = tn_quotient(head, a.heads);
  const tn_index start = (head - row * a.heads) * a.head_size;
  if (place >= a.pairs) {
    const tn_index column = start + a.pairs + place;
    store_y(a, row, column, load_x(a, row, column));
    return;
  }
  const tn_index first = start + (a.interleaved ? 2 * place : place);
  const tn_index second = first + (a.interleaved ? 1 : a.pairs);
  float pair[2] = {load_x(a, row, first), load_x(a, row, second)};
  rotate_pair(angle_of(a, row, place), pair);
  store_y(a, row, first, pair[0]);
  store_y(a, row, second, pair[1]);
}
