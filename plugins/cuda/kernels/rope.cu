// ROPE. A thread turns one pair, or copies one element past the pairs, so y may be x.
//
// Generated: load_x, store_y, position and frequency.

TN_KERNEL(rope, kThreads) {
  begin_kernel();
  const Index item = (Index)blockIdx.x * blockDim.x + threadIdx.x;
  if (item >= a.count) {
    return;
  }
  const Index per_head = a.head_size - a.pairs;
  const Index pair = item % per_head;
  const Index row = item / per_head / (Index)a.heads;
  const long long head = item / per_head % (Index)a.heads * a.head_size;
  if (pair >= a.pairs) {
    store_y(a, row, head + a.pairs + pair, load_x(a, row, head + a.pairs + pair));
    return;
  }
  const long long first = head + (a.interleaved ? 2 * pair : pair);
  const long long second = first + (a.interleaved ? 1 : a.pairs);
  float u = load_x(a, row, first);
  float v = load_x(a, row, second);
  rotate((float)position(a, row) * frequency(a, pair), u, v);
  store_y(a, row, first, u);
  store_y(a, row, second, v);
}
