// REDUCE, with the MAPs before and after. kLanes threads share a row in runs of WIDTH. If PARTS is
// defined, so many CTAs share one, and the last to finish merges their results in a fixed order.
#include "reduction.inl"

TN_INLINE Partial exchanged(Partial own, int mask) {
  return partial_of(__shfl_xor_sync(kAllLanes, own.value, mask),
                    GIVES_INDEX ? __shfl_xor_sync(kAllLanes, own.column, mask) : 0);
}

TN_INLINE Partial merged_over_row(Partial own) {
  return combine<kLanes>(own, [](Partial x, Partial y) { return merged(x, y); });
}

TN_KERNEL(reduce, kThreads) {
  begin_kernel();
#ifdef PARTS
  const int parts = PARTS;
#else
  constexpr int parts = 1;
#endif
  const int part = blockIdx.x % parts;
  const int lane = threadIdx.x % kLanes;
  const tn_index row = (tn_index)(blockIdx.x / parts) * (kThreads / kLanes) + threadIdx.x / kLanes;
  if (row >= a.rows) {
    return;
  }
  Partial partial = empty_partial(a.length);
#pragma unroll 2
  for (tn_index column = (part * kLanes + lane) * WIDTH; column < a.length;
       column += parts * kLanes * WIDTH) {
    partial = with_run(a, partial, row, column);
  }
  partial = merged_over_row(partial);

#ifdef PARTS
  Partial* of_parts = global<Partial>(a.partials) + row * parts;
  if (lane == 0) {
    of_parts[part] = partial;
  }
  if (!arrives_last(global<unsigned>(a.counters) + row, parts)) {
    return;
  }
  partial = merged_over_row(lane < parts ? of_parts[lane] : empty_partial(a.length));
#endif
  if (lane == 0) {
    finish_partial(a, row, partial);
  }
}
