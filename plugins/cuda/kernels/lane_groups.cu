// What the SDK's kernels ask of neighbouring threads.
#define TN_MERGE_LANES(Type, value, merge, lanes) \
  value = combine<lanes, kThreads>(value, [](Type x, Type y) { return merge(x, y); })

#if TN_TIER >= 80
template <int kLanes>
TN_INLINE long long greatest_of(long long value) {
  if constexpr (kLanes == 32) {
    const int high = __reduce_max_sync(kAllLanes, (int)(value >> 32));
    const unsigned low = __reduce_max_sync(kAllLanes, value >> 32 == high ? (unsigned)value : 0u);
    return (long long)high << 32 | low;
  }
  TN_MERGE_LANES(long long, value, max, kLanes);
  return value;
}
#define TN_GREATEST_OF_LANES(value, lanes) value = greatest_of<lanes>(value)
#endif

#undef TN_UNROLL_LOADS
#define TN_UNROLL_LOADS(count) _Pragma("unroll 4")
