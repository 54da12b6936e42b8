// The online softmax: one column of attention over some of the keys. Their weights are
// exp(score - highest).
typedef struct {
  float highest;
  float total;  // of the weights
  float sum;    // of the weighted values
} OnlineSoftmax;

TN_INLINE OnlineSoftmax empty_softmax(void) {
  const OnlineSoftmax nothing = {-INFINITY, 0.0f, 0.0f};
  return nothing;
}

TN_INLINE OnlineSoftmax merge_softmax(OnlineSoftmax held, float2 highest_and_total, float sum) {
  const float highest = fmax(held.highest, highest_and_total.x);
  const float base = highest == -INFINITY ? 0.0f : highest;
  const float older = exp(held.highest - base);
  const float newer = exp(highest_and_total.x - base);
  const OnlineSoftmax both = {highest, held.total * older + highest_and_total.y * newer,
                              held.sum * older + sum * newer};
  return both;
}

TN_INLINE float result_of(OnlineSoftmax all) {
  return all.total == 0.0f ? 0.0f : all.sum / all.total;
}

// A row's share of the keys in scratch memory: its highest score, its total and its sums.
TN_INLINE global float* share_at(tn_address shares, long row, int splits, int share) {
  return (global float*)shares + (row * splits + share) * (2 + VALUE_SIZE);
}
