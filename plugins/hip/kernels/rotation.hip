// A thread's turn of one pair, for RoPE. The hardware's own sine is too coarse for large angles.
TN_INLINE void rotate_pair(float angle, float pair[2]) {
  const float sine = sinf(angle);
  const float cosine = cosf(angle);
  const float turned[2] = {cosine * pair[0] - sine * pair[1], sine * pair[0] + cosine * pair[1]};
  FOR(i, 2) { pair[i] = turned[i]; }
}
