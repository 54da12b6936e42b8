// Makes the left side of a matmul: the MAP and the norm before it, then dense rows of Factor that
// are padded with zeros to `pitch`. Rows of f16 are scaled into its range. A Row's units do one.
//
// Generated: store_row, for a norm whose result is also an operand.

/// Where column k goes. `wgmma` reads a step of 64 in order, but lane t of packed weights decodes
/// the values 16t to 16t + 15 of it, and holds two of each 8 depths.
TN_INLINE long long place_of(long long k) {
  return kFragmentOrder ? (k & ~63ll) | (k & 14) << 2 | (k & 48) >> 3 | (k & 1) : k;
}

TN_KERNEL(stage, kThreads) {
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
    row.pass([&](long long column, float (&values)[kWidth]) {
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

  const long long first = row.index * a.pitch;
  row.pass<true>([&](long long column, float (&values)[kWidth]) {
    statistics.apply(a, column, values);
    store_row(a, row.index, column, values);
    constexpr int kRun = kFragmentOrder && kWidth > 2 ? 2 : kWidth;
#pragma unroll
    for (int start = 0; start < kWidth; start += kRun) {
      float run[kRun];
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        run[i] = values[start + i] * scaling.up;
      }
      store<Factor, true>(a.staged, first + place_of(column + start), 1, run);
    }
  });
#pragma unroll 1
  for (long long column = a.length + row.lane; column < a.pitch; column += kLanes) {
    global<Factor::Stored>(a.staged)[first + column] = 0;
  }
}
