// What the two kernels of LINEAR_ATTENTION on tensor cores share. They take a *chunk* of tokens at
// once. Let S be a head's state before the chunk, and D(i, j) the product of the decays of its
// tokens j + 1 to i. Then token i has the update u and the result y:
//
//   u[i] = beta[i] * (v[i] - D(i, -1) S k[i] - sum over j < i of D(i, j) (k[i] . k[j]) u[j])
//   y[i] = D(i, -1) S q[i] + sum over j <= i of D(i, j) (q[i] . k[j]) u[j]
//
// linear_terms.cu finds all that does not rest on S, for all chunks at once. linear_scan.cu then
// takes the state through the chunks.

constexpr int kChunk = 32;

struct ChunkTerms {
  /// Solves the first equation: u = updates * (v - D(i, -1) S k).
  float updates[kChunk][kChunk];
  float scores[kChunk][kChunk];  // D(i, j) (q[i] . k[j])
  float since_start[kChunk];     // D(i, -1)
  float until_end[kChunk];       // D(last, j)
};

/// An f32 as the sum of two TF32. Three products of such parts are nearly as exact as one of f32.
struct Split {
  unsigned high;
  unsigned low;

  TN_INLINE Split of(float value) {
    const unsigned high = (tn_to_bits(value) + 0x1000) & ~0x1fff;
    return {high, tn_to_bits(value - tn_from_bits(high))};
  }
};

/// The left side of a product, [16, 8]. Its depths are in the order of a product's columns, so that
/// sums become a left side where they are: lane 4g + t has depths 2t and 2t + 1 of rows g and g + 8.
struct LeftTile {
  Split at[4];

  TN_INLINE LeftTile of(const float (&values)[4]) {
    return {{Split::of(values[0]), Split::of(values[2]), Split::of(values[1]), Split::of(values[3])}};
  }
};

/// sums[16, 8] += left * right. Lane 4g + t gives depths 2t and 2t + 1 of the right side's column g.
TN_INLINE void multiply_add(float (&sums)[4], const LeftTile& left, float2 right) {
  const Split b[2] = {Split::of(right.x), Split::of(right.y)};
#pragma unroll
  for (int term = 0; term < 3; ++term) {
    unsigned a[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      a[i] = term == 0 ? left.at[i].low : left.at[i].high;
    }
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32" TN_FRAGMENTS(
        sums, a, term == 1 ? b[0].low : b[0].high, term == 1 ? b[1].low : b[1].high));
  }
}
