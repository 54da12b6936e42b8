// RoPE's turn of one pair. Angles reach 2^20, which is too far for the hardware's own sine.
TN_INLINE void rotate_pair(float angle, TN_INOUT float pair[2]) {
  const float sine = sinf(angle);
  const float cosine = cosf(angle);
  const float first = pair[0];
  pair[0] = first * cosine - pair[1] * sine;
  pair[1] = first * sine + pair[1] * cosine;
}
