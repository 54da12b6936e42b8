// Fragments by each lane's own arithmetic: plain products of f32, and packed dot products of the
// narrower factors. Lane l has the columns l % 8 and l % 8 + 8, of every (WAVE_SIZE / 8)-th row
// from l / 8.
#include "bytes.hip"
#include "factors.hip"

constexpr int kFragmentVectors = FACTOR == FACTOR_CODES ? 2 : 1;
constexpr int kLaneRows = kLaneSums / 2;

struct Sums {
  Sum of[kLaneSums];
  __device__ Sum& operator[](int i) { return of[i]; }
};

template <int kLines>
struct Fragment {
  Vector lines[kLines][kFragmentVectors];
};
typedef Fragment<kLaneRows> LeftFragment;
typedef Fragment<2> RightFragment;

TN_INLINE int sum_row(int i) { return lane_number() / 8 + i / 2 * (WAVE_SIZE / 8); }
TN_INLINE int sum_column(int i) { return lane_number() % 8 + i % 2 * 8; }

TN_INLINE LeftFragment left_fragment(const Vector* lines, int pitch) {
  LeftFragment fragment;
  FOR(i, kLaneRows) {
    FOR(j, kFragmentVectors) { fragment.lines[i][j] = lines[sum_row(2 * i) * pitch + j]; }
  }
  return fragment;
}

TN_INLINE RightFragment right_fragment(const Vector* lines, int pitch) {
  RightFragment fragment;
  FOR(i, 2) {
    FOR(j, kFragmentVectors) { fragment.lines[i][j] = lines[sum_column(i) * pitch + j]; }
  }
  return fragment;
}

TN_INLINE Sum plus_dot(Sum sum, const Vector* left, const Vector* right) {
#if FACTOR == FACTOR_F32
  FOR(i, 4) { sum = fmaf(tn_from_bits(left->words[i]), tn_from_bits(right->words[i]), sum); }
#elif FACTOR == FACTOR_F16
  typedef _Float16 Halves __attribute__((vector_size(4)));
  FOR(i, 4) {
    sum = __builtin_amdgcn_fdot2(same_bits<Halves>(left->words[i]),
                                 same_bits<Halves>(right->words[i]), sum, false);
  }
#elif FACTOR == FACTOR_I8
  sum = dot_bytes(*left, *right, sum);
#else
  const float steps = (float)dot_bytes(*left, *right) * tn_from_bits(right[1].words[0]);
  sum += steps * tn_from_bits(left[1].words[0]);
  if (HAS_MINIMA) {
    sum += tn_from_bits(left[1].words[1]) * tn_from_bits(right[1].words[1]);
  }
#endif
  return sum;
}

TN_INLINE void multiply(Sums& sums, const LeftFragment& left, const RightFragment& right) {
  FOR(i, kLaneSums) { sums[i] = plus_dot(sums[i], left.lines[i / 2], right.lines[i % 2]); }
}
