// How kSplits CTAs that each have a part of a tile's depth add their sums, in a fixed order.

struct Depths {
  int first;
  int end;
};

/// This CTA's part, which starts at a multiple of kUnit.
template <int kUnit = 256>
TN_INLINE Depths own_depths(const Arguments& a) {
  const int part = blockIdx.x % kSplits;
  const auto start = [&](int number) { return a.depth / kUnit * number / kSplits * kUnit; };
  return {start(part), part + 1 < kSplits ? start(part + 1) : a.depth};
}

#ifdef TN_CLUSTER
/// Trades rows with the other CTAs of the cluster, so that each is left with a part of them. The
/// kConsumers threads after the first warpgroup call it, and the others meet them twice.
template <int kConsumers, int kCount>
TN_INLINE void join_in_cluster(void* room, const Sum (&sums)[kSplits * kCount],
                               Sum (&own)[kCount]) {
  const int rank = blockIdx.x % kSplits;
  const auto inbox = [=](int sender, int i) {
    return (Run<Sum, 4>*)room + (sender * kCount + i) / 4 * kConsumers +
           (threadIdx.x - kWarpgroupSize);
  };
  sync_cluster();
#pragma unroll
  for (int i = 0; i < kSplits * kCount; i += 4) {
    const int owner = i / kCount;
    const Run<Sum, 4> run{{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]}};
    if (owner == rank) {
      memcpy(own + i % kCount, run.at, sizeof(run));
    } else {
      store_in_cta(owner, inbox(rank - (rank > owner), i % kCount), run);
    }
  }
  sync_cluster();
#pragma unroll
  for (int i = 0; i < (kSplits - 1) * kCount; i += 4) {
    const Run<Sum, 4> run = *inbox(i / kCount, i % kCount);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      own[i % kCount + j] += run.at[j];
    }
  }
}

#endif

/// A warpgroup leaves its sums of job `number` in `parts`. The last of the splits to arrive gets
/// the totals, and returns true. No CTA waits for another, so they need not be resident together.
template <int kCount>
TN_INLINE bool join_in_memory(long long parts, long long counters, int number,
                              Sum (&sums)[kCount]) {
  const int thread = threadIdx.x % kWarpgroupSize;
  const auto place = [=](int split, int i) {
    return global<Run<Sum, 4>>(parts) +
           ((number * kSplits + split) * kCount + i) / 4 * kWarpgroupSize + thread;
  };
#pragma unroll
  for (int i = 0; i < kCount; i += 4) {
    *place(blockIdx.x % kSplits, i) = {{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]}};
  }
  sync_warpgroup();
  bool last = false;
  if (thread == 0) {
    __threadfence();
    last = atomicInc(global<unsigned>(counters) + number, kSplits - 1) == kSplits - 1;
    __threadfence();
  }
  if (!any_of_warpgroup(last)) {
    return false;
  }
#pragma unroll
  for (Sum& sum : sums) {
    sum = 0;
  }
  // As many splits are loaded at once as there are registers for.
#pragma unroll(kCount <= 32 ? 4 : kCount <= 64 ? 2 : 1)
  for (int split = 0; split < kSplits; ++split) {
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      const Run<Sum, 4> run = *place(split, i);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        sums[i + j] += run.at[j];
      }
    }
  }
  return true;
}
