// Reductions over teams: runs of neighbouring units, as many as a power of two. All units of the
// cube take part, and each gets its own team's result.

// A word of the other half of this unit's run of 2 * kHalf lanes. Within 16 lanes a data-parallel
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

template <int kTeam, class Value, class Merge>
TN_INLINE Value across_team(Value value, Merge merge) {
  if constexpr (kTeam > PLANE) {
    __shared__ Value of_planes[UNITS / PLANE];
    value = across_team<PLANE>(value, merge);
    __syncthreads();
    if (lane_number() == 0) {
      of_planes[plane_number()] = value;
    }
    __syncthreads();
    const Value* const own = of_planes + unit_number() / kTeam * (kTeam / PLANE);
    value = own[0];
    FOR(i, kTeam / PLANE - 1) { value = merge(value, own[i + 1]); }
  } else if constexpr (kTeam > 1) {
    struct Words {
      int of[sizeof(Value) / 4];
    };
    value = across_team<kTeam / 2>(value, merge);
    Words other = same_bits<Words>(value);
    FOR(i, int(sizeof(Value) / 4)) { other.of[i] = from_other_half<kTeam / 2>(other.of[i]); }
    value = merge(value, same_bits<Value>(other));
  }
  return value;
}

template <int kTeam, class Number>
TN_INLINE Number team_sum(Number value) {
  return across_team<kTeam>(value, [](Number x, Number y) { return x + y; });
}

// It passes over NaN.
template <int kTeam>
TN_INLINE float team_maximum(float value) {
  return across_team<kTeam>(value, [](float x, float y) { return fmaxf(x, y); });
}
