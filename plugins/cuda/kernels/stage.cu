// Makes the left side of a matmul: the MAP and the norm before it, then dense rows of Factor that
// are padded with zeros to `pitch`. Rows of f16 are scaled into its range. A Row's threads do one.
// With TN_SORTED a row goes to the places of kCopies rows of INDEXED_MATMUL, which share it.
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

/// The rows of the result that one row becomes.
class Targets {
 public:
  __device__ __forceinline__ Targets(const Arguments& a, long long row) {
#pragma unroll
    for (int copy = 0; copy < kCopies; ++copy) {
#if TN_SORTED
      rows_[copy] = global<int>(a.places)[row * kCopies + copy];
#else
      rows_[copy] = row;
#endif
    }
  }

  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
#pragma unroll
    for (const int row : rows_) {
      visit(row);
    }
  }

 private:
  int rows_[kCopies];
};

TN_INLINE void store_run(const Arguments& a, const Targets& targets, long long column,
                         const float (&values)[WIDTH]) {
#if WIDTH == 4
  // Two lanes trade a pair, so that their warp writes whole sectors.
  if constexpr (kFragmentOrder && kLanes >= 32) {
    const unsigned pairs[2] = {pair_of<F16>(values[0], values[1]),
                               pair_of<F16>(values[2], values[3])};
    const bool second = threadIdx.x & 4;
    const unsigned other =
        __shfl_xor_sync(0xffffu << (threadIdx.x & 16), second ? pairs[0] : pairs[1], 4);
    const uint2 both = second ? uint2{other, pairs[1]} : uint2{pairs[0], other};
    return targets.each([&](int row) {
      *global<uint2>(a.staged + 2 * place_of(a, row, second ? column - 14 : column)) = both;
    });
  }
#endif
  constexpr int kRun = kFragmentOrder && WIDTH > 2 ? 2 : WIDTH > 8 ? 8 : WIDTH;
#pragma unroll
  for (int start = 0; start < WIDTH; start += kRun) {
    float run[kRun];
    memcpy(run, values + start, sizeof(run));
    targets.each(
        [&](int row) { store_staged<Factor>(a.staged, place_of(a, row, column + start), run); });
  }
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
  const Targets targets(a, row.index);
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
      targets.each([&](int target) { global<float>(a.row_factors)[target] = scaling.down; });
    }
  }

  row.pass<true>([&](long long column, float (&values)[WIDTH]) {
    statistics.apply(a, column, values);
    write_run(a, row.index, column, values);
#pragma unroll
    for (float& value : values) {
      value *= scaling.up;
    }
    store_run(a, targets, column, values);
  });
#pragma unroll 1
  for (long long column = a.length + row.lane; column < a.pitch; column += kLanes) {
    targets.each(
        [&](int target) { global<Factor::Stored>(a.staged)[place_of(a, target, column)] = 0; });
  }
}
