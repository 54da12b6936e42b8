// ROPE: each invocation turns one pair of a head, or copies one of the columns after the pairs.
#include "lane_groups.glsl"

void main() {
  tn_index start = tn_index(workgroup_id()) * WORKGROUP_SIZE;
  if (invocation_id() >= a.count - start) {
    return;
  }
  tn_index number = start + invocation_id();
  tn_index items = a.head_size - a.pairs;
  tn_index item = number % items;
  tn_index row = number / items / a.heads;
  tn_index head = number / items % a.heads * a.head_size;
  if (item >= a.pairs) {
    store_y(row, head + a.pairs + item, load_x(row, head + a.pairs + item));
    return;
  }
  tn_index first = head + (a.interleaved != 0 ? 2 * item : item);
  tn_index second = first + (a.interleaved != 0 ? tn_index(1) : a.pairs);
  float pair[2] = float[2](load_x(row, first), load_x(row, second));
#if FLUSHES
  const bool tiny = is_tiny(pair[0]) && is_tiny(pair[1]);
  if (tiny) {
    pair = float[2](lifted(pair[0]), lifted(pair[1]));
  }
#endif
  rotate_pair(angle_of(row, item), pair);
#if FLUSHES
  if (tiny) {
    pair = float[2](lowered(pair[0]), lowered(pair[1]));
  }
#endif
  store_y(row, first, pair[0]);
  store_y(row, second, pair[1]);
}
