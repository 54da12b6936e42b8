// ROPE. Each unit turns one pair of a head, or copies one of the columns after the pairs. So the
// output may be the input.
TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  if (unit >= a.count - cube * UNITS) {
    return;
  }
  const tn_index head_items = a.head_size - a.pairs;
  const tn_index item = tn_modulo(cube * UNITS + unit, head_items);
  const tn_index head = tn_quotient(cube * UNITS + unit, head_items);
  const tn_index row = tn_quotient(head, a.heads);
  const tn_index column = tn_modulo(head, a.heads) * a.head_size + item;
  if (item >= a.pairs) {
    store_y(TN_ARGUMENTS row, column + a.pairs, load_x(TN_ARGUMENTS row, column + a.pairs));
    return;
  }
  const tn_index first = a.interleaved != 0 ? column + item : column;
  const tn_index second = a.interleaved != 0 ? first + 1 : first + a.pairs;
  float pair[2];
  pair[0] = load_x(TN_ARGUMENTS row, first);
  pair[1] = load_x(TN_ARGUMENTS row, second);
#if TN_FLUSHES
  tn_gradual_rotate_pair(angle_of(TN_ARGUMENTS row, item), pair);
#else
  rotate_pair(angle_of(TN_ARGUMENTS row, item), pair);
#endif
  store_y(TN_ARGUMENTS row, first, pair[0]);
  store_y(TN_ARGUMENTS row, second, pair[1]);
}

#include "each_unit"
