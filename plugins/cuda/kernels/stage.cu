// Makes the left side of a matmul: the MAP and the norm before it, then dense rows of Factor that
// are padded with zeros to `pitch`. Rows of f16 are scaled into its range. A Row's threads do one.
//
// Generated: prefetch_affine, and write_run for a norm whose result is also an operand.

/// Where a value goes: see LeftOrder in plan/product.hpp.
TN_INLINE long long place_of(const Arguments& a, long long row, long long k) {
  if constexpr (kLaneOrder) {
    return (row & ~7ll) * a.pitch + (k & ~63ll) * 8 + (k & 8) * 32 + (row & 7) * 32 + (k & 48) / 2 +
           (k & 7);
  }
  return row * a.pitch +
         (kFragmentOrder ? (k & ~63ll) | (k & 14) << 2 | (k & 48) >> 3 | (k & 1) : k);
}

TN_KERNEL(stage, kThreads) {
  if (blockIdx.x == 0) {
    prefetch_affine(a, threadIdx.x);
  }
  begin_kernel();
  Row row(a);
  if (row.index >= a.rows) {
    return;
  }
  row.read();
  const RowStatistics statistics(a, row);

  Scaling scaling{1, 1};
  if constexpr (kSame<Factor, F16>) {
    float peak = 0;
    row.pass([&](long long column, float (&values)[WIDTH]) {
      statistics.apply(a, column, values);
#pragma unroll
      for (const float value : values) {
        peak = fmaxf(peak, fabsf(value));
      }
    });
    scaling = Scaling::of(maximum_over<kLanes>(peak));
    if (row.lane == 0) {
      global<float>(a.row_factors)[row.index] = scaling.down;
    }
  }

  row.pass<true>([&](long long column, float (&values)[WIDTH]) {
    statistics.apply(a, column, values);
    write_run(a, row.index, column, values);
    constexpr int kRun = kFragmentOrder && WIDTH > 2 ? 2 : WIDTH > 8 ? 8 : WIDTH;
#pragma unroll
    for (int start = 0; start < WIDTH; start += kRun) {
      float run[kRun];
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        run[i] = values[start + i] * scaling.up;
      }
      store_staged<Factor>(a.staged, place_of(a, row.index, column + start), run);
    }
  });
#pragma unroll 1
  for (long long column = a.length + row.lane; column < a.pitch; column += kLanes) {
    global<Factor::Stored>(a.staged)[place_of(a, row.index, column)] = 0;
  }
}
