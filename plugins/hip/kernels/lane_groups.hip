// Reductions over lane groups: runs of neighbouring threads, as many as a power of two. All threads
// of the workgroup take part, and each gets its own lane group's result.

// A word of the other half of this thread's run of 2 * kHalf lanes. Within 16 lanes a data-parallel
// move fetches it, which spares a trip through the LDS crossbar.
template <int kHalf>
TN_INLINE int from_other_half(int word) {
#ifdef TN_NVIDIA
  return __shfl_xor_sync(0xffffffffu, word, kHalf);
#else
  constexpr int kSwapNeighbours = 0xb1;
  constexpr int kSwapPairs = 0x4e;
  constexpr int kMirrorEight = 0x141;
  constexpr int kMirrorSixteen = 0x140;
  constexpr int kControl = kHalf == 1   ? kSwapNeighbours
                           : kHalf == 2 ? kSwapPairs
                           : kHalf == 4 ? kMirrorEight
                                        : kMirrorSixteen;
  return kHalf < 16 ? __builtin_amdgcn_mov_dpp(word, kControl, 0xf, 0xf, true)
                    : __builtin_amdgcn_ds_bpermute((lane_number() ^ kHalf) * 4, word);
#endif
}

template <int kLaneGroupSize, class Value, class Merge>
TN_INLINE Value across_lane_group(Value value, Merge merge) {
  if constexpr (kLaneGroupSize > WAVE_SIZE) {
    __shared__ Value of_waves[WORKGROUP_SIZE / WAVE_SIZE];
    value = across_lane_group<WAVE_SIZE>(value, merge);
    __syncthreads();
    if (lane_number() == 0) {
      of_waves[wave_number()] = value;
    }
    __syncthreads();
    const Value* const own = of_waves + thread_id() / kLaneGroupSize * (kLaneGroupSize / WAVE_SIZE);
    value = own[0];
    FOR(i, kLaneGroupSize / WAVE_SIZE - 1) { value = merge(value, own[i + 1]); }
  } else if constexpr (kLaneGroupSize > 1) {
    struct Words {
      int of[sizeof(Value) / 4];
    };
    value = across_lane_group<kLaneGroupSize / 2>(value, merge);
    Words other = same_bits<Words>(value);
    FOR(i, int(sizeof(Value) / 4)) {
      other.of[i] = from_other_half<kLaneGroupSize / 2>(other.of[i]);
    }
    value = merge(value, same_bits<Value>(other));
  }
  return value;
}

#define TN_MERGE_LANES(Type, value, merge, lanes) \
  value = across_lane_group<lanes>(value, [](Type x, Type y) { return merge(x, y); })

template <int kLaneGroupSize, class Number>
TN_INLINE Number lane_group_sum(Number value) {
  return across_lane_group<kLaneGroupSize>(value, [](Number x, Number y) { return x + y; });
}

// It passes over NaN.
template <int kLaneGroupSize>
TN_INLINE float lane_group_maximum(float value) {
  return across_lane_group<kLaneGroupSize>(value, [](float x, float y) { return fmaxf(x, y); });
}
