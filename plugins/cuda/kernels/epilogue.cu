// What takes a projection's sums to memory: the MAP after them, RoPE and the scatter.
//
// A *job* is kSpan columns on each of two *sides*, chosen so that whatever meets in the epilogue
// lies at the same place of both: two products at one column, the two halves of a RoPE head, or
// else simply neighbouring spans.
//
// Generated: Projection<N>, with load_inputs, map_sums, store_result and what RoPE reads.

/// The base of a projection whose operands are rounded. In its MAP these hide the usual functions,
/// since the tensor cores stand idle while an epilogue runs.
struct QuickMath {
  /// An IEEE division branches, and so keeps elements from overlapping. This one does not, and
  /// still gets exact quotients right.
  TN_INLINE float tn_divide_f32(float x, float y) {
    float rough, inverse;
    asm("div.full.f32 %0, %1, %2;" : "=f"(rough) : "f"(x), "f"(y));
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(y));
    const float refined = fmaf(fmaf(-rough, y, x), inverse, rough);
    return fabsf(refined) > 0 && fabsf(refined) < infinity() ? refined : rough;
  }

  /// Within 8e-7. The polynomial is a minimax fit of log2(erfc(t)) / t, weighted by erfc(t).
  TN_INLINE float erff(float x) {
    const float t = fabsf(x);
    float tail =
        t * (-1.627889f +
             t * (-0.918509444f + t * (-0.148665431f + t * (0.0295898591f - t * 0.0029441027f))));
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(tail));
    return copysignf(1 - tail, x);
  }
};

template <class Projection>
TN_INLINE int job_count(const Arguments& a) {
  return divide_up(Projection::columns(a), Projection::kTwoProducts ? kSpan : 2 * kSpan);
}

template <class Projection>
TN_INLINE int first_column(int job, int side) {
  if constexpr (Projection::kTwoProducts) {
    return job * kSpan;
  } else if constexpr (Projection::kSplitHeads) {
    constexpr int kJobsPerHead = Projection::kPairs / kSpan;
    return (job / kJobsPerHead * 2 + side) * Projection::kPairs + job % kJobsPerHead * kSpan;
  } else {
    return (job * 2 + side) * kSpan;
  }
}

/// The row of the result that some sums belong to.
struct SumRow {
  int number;  // with kExperts, it may have kNoExpert
  float factor;
  int expert;

  /// For a row of the left side as the kernel reads it.
  TN_INLINE SumRow at(const Arguments& a, int place, int expert = 0) {
#if TN_SORTED
    return {global<int>(a.sorted)[place], left_factor(a, place), expert};
#else
    return {place, left_factor(a, place), expert};
#endif
  }
};

/// kWidth neighbouring columns of one row, on both sides of a job. Loads are apart from stores, so
/// that they can be under way while the sums are still being made.
template <class Projection>
class Epilogue {
 public:
  static constexpr int kWidth = Projection::kWidth;
  using Sums = Sum[2][kWidth];

  __device__ __forceinline__ void fetch(const Arguments& a, const SumRow& row, int job, int offset) {
    row_ = kExperts ? row.number & ~kNoExpert : row.number;
    is_zero_ = kExperts && row.number != row_;
    row_factor_ = row.factor;
    if constexpr (Projection::kPairs > 0) {
      position_ = Projection::position(a, row_);
    }
    target_row_ = Projection::target_row(a, row_);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      columns_[side] = first_column<Projection>(job, side) + offset;
      fetch_side(a, side, row.expert);
    }
  }

  __device__ __forceinline__ void finish(const Arguments& a, Sums& sums) const {
    typename Projection::Result results[kSides][kWidth];
    if constexpr (kSame<Sum, float>) {
#pragma unroll
      for (int i = 0; i < 2 * kWidth; ++i) {
        Sum& sum = sums[i / kWidth][i % kWidth];
        sum = is_zero_ ? 0 : sum * column_factors_[i / kWidth][i % kWidth] * row_factor_;
      }
    }
#pragma unroll
    for (int side = 0; side < kSides; ++side) {
      if (exists(a, side)) {
        Projection::map_sums(a, row_, columns_[side], inputs_[side], sums[side], sums[1],
                             results[side]);
      }
    }
    if constexpr (Projection::kPairs > 0) {
      turn(results);
    }
#pragma unroll
    for (int side = 0; side < kSides; ++side) {
      if (exists(a, side)) {
        Projection::store_result(a, row_, target_row_, columns_[side], results[side]);
      }
    }
  }

 private:
  static constexpr int kSides = Projection::kTwoProducts ? 1 : 2;

  __device__ bool exists(const Arguments& a, int side) const {
    return columns_[side] < Projection::columns(a);
  }

  /// The number in its head of the pair that element i of a side belongs to.
  __device__ int pair_number(int side, int i) const {
    return (columns_[side] % Projection::kHeadSize + i) / (Projection::kSplitHeads ? 1 : 2);
  }

  /// The last run stands in for those past it, so that no branch stands between the loads.
  __device__ __forceinline__ void fetch_side(const Arguments& a, int side, int expert) {
    const int column = min(columns_[side], Projection::columns(a) - kWidth);
    if (side < kSides) {
      Projection::load_inputs(a, row_, column, inputs_[side]);
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      column_factors_[side][i] = Projection::Weights::factor(a, side, expert, column + i);
      if constexpr (Projection::kPairs > 0) {
        const int pair = min(pair_number(side, i), Projection::kPairs - 1);
        frequencies_[side][i] = Projection::frequency(a, pair);
      }
    }
  }

  __device__ __forceinline__ void turn(float (&results)[kSides][kWidth]) const {
    if constexpr (Projection::kSplitHeads) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        rotate((float)position_ * frequencies_[0][i], results[0][i], results[1][i]);
      }
    } else {
#pragma unroll
      for (int element = 0; element < kSides * kWidth; element += 2) {
        const int side = element / kWidth;
        const int i = element % kWidth;
        if (pair_number(side, i) < Projection::kPairs) {
          rotate((float)position_ * frequencies_[side][i], results[side][i], results[side][i + 1]);
        }
      }
    }
  }

  int row_;
  bool is_zero_;
  int columns_[2];
  long long position_;
  long long target_row_;
  float row_factor_;
  float column_factors_[2][kWidth];
  float frequencies_[2][kWidth];
  typename Projection::Inputs inputs_[2];
};
