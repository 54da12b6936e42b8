// RoPE's turn of one pair. Angles reach 2^20, which is too far for the native sine.
TN_INLINE void rotate_pair(float angle, float pair[2]) {
  const float cosine = cos(angle);
  const float sine = sin(angle);
  const float first = pair[0];
  pair[0] = first * cosine - pair[1] * sine;
  pair[1] = first * sine + pair[1] * cosine;
}
