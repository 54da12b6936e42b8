// What the SDK's kernels ask of neighbouring threads.
#define TN_MERGE_LANES(Type, value, merge, lanes) \
  value = combine<lanes, kThreads>(value, [](Type x, Type y) { return merge(x, y); })
#undef TN_UNROLL_LOADS
#define TN_UNROLL_LOADS(count) _Pragma("unroll 4")
