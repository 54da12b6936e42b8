// REDUCE, with the MAPs before and after. kLanes threads share a row in runs of kWidth. With
// kSplit, `parts` CTAs share one, and the last to finish merges their results in a fixed order.
//
// Generated: load_row and store_row.

constexpr bool kFindsIndex = kReduction == kArgMaximum || kReduction == kArgMinimum;
constexpr bool kFindsHighest = kReduction == kMaximum || kReduction == kArgMaximum;
constexpr long long kNoIndex = 0x7fffffffffffffffll;

TN_INLINE Number identity() {
  if constexpr (kReduction == kSum || kReduction == kProduct) {
    return kReduction == kProduct;
  } else if constexpr (kSame<Number, float>) {
    return kFindsHighest ? -infinity() : infinity();
  } else {
    constexpr long long kTop = kNoIndex >> (64 - 8 * sizeof(Number));
    return kFindsHighest ? -kTop - 1 : kTop;
  }
}

TN_INLINE bool beats(Number x, Number y) {
  return (kFindsHighest ? x > y : x < y) || (x != x && y == y);
}

/// The reduction of some of a row's elements.
struct alignas(16) State {
  Number value = identity();
  long long index = kNoIndex;

  __device__ __forceinline__ void add(Number other, long long other_index) {
    if constexpr (kReduction == kSum) {
      value = (Wrapping)value + (Wrapping)other;
    } else if constexpr (kReduction == kProduct) {
      value = (Wrapping)value * (Wrapping)other;
    } else if (beats(other, value) ||
               (kFindsIndex && !beats(value, other) && other_index < index)) {
      value = other;
      index = other_index;
    }
  }

  template <int kCount>
  __device__ __forceinline__ void add_lanes() {
#pragma unroll
    for (int mask = kCount / 2; mask > 0; mask /= 2) {
      add(__shfl_xor_sync(kAllLanes, value, mask),
          kFindsIndex ? __shfl_xor_sync(kAllLanes, index, mask) : 0);
    }
  }

  /// Leaves the first of a row's threads with the state of them all.
  template <int kWarps = kLanes / 32>
  __device__ __forceinline__ void add_row_threads() {
    add_lanes<(kLanes < 32 ? kLanes : 32)>();
    if constexpr (kWarps > 1) {
      __shared__ Number values[kWarps];
      __shared__ long long indices[kWarps];
      if (threadIdx.x % 32 == 0) {
        values[threadIdx.x / 32] = value;
        indices[threadIdx.x / 32] = index;
      }
      __syncthreads();
      value = values[threadIdx.x % kWarps];
      index = indices[threadIdx.x % kWarps];
      add_lanes<kWarps>();
    }
  }
};

TN_KERNEL(reduce, kThreads) {
  begin_kernel();
  const int parts = kSplit ? a.parts : 1;
  const int part = blockIdx.x % parts;
  const int lane = threadIdx.x % kLanes;
  const long long row =
      (long long)(blockIdx.x / parts) * (kThreads / kLanes) + threadIdx.x / kLanes;
  if (row >= a.rows) {
    return;
  }
  State state;
#pragma unroll 2
  for (long long column = (part * kLanes + lane) * kWidth; column < a.length;
       column += parts * kLanes * kWidth) {
    Number values[kWidth];
    load_row(a, row, column, values, true);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      state.add(values[i], column + i);
    }
  }
  state.add_row_threads();

  if constexpr (kSplit) {
    State* states = global<State>(a.states) + row * parts;
    if (lane == 0) {
      states[part].value = state.value;
      states[part].index = state.index;
    }
    if (!arrives_last(global<unsigned>(a.counters) + row, parts)) {
      return;
    }
    state.value = lane < parts ? states[lane].value : identity();
    state.index = lane < parts ? states[lane].index : kNoIndex;
    state.add_row_threads();
  }
  if (lane == 0) {
    const Result index = state.index == kNoIndex ? 0 : state.index;
    const Result result[1] = {kFindsIndex ? index : (Result)state.value};
    store_row(a, row, 0, result);
  }
}
