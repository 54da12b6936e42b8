// The turn that RoPE gives a pair.

TN_INLINE void rotate(float angle, float& u, float& v) {
  // Whole turns are taken off in f64, which keeps large angles exact with no table in memory.
  const double turns = angle * 0.15915494309189533577;
  float sine;
  float cosine;
  sincospif(2 * (float)(turns - rint(turns)), &sine, &cosine);
  const float turned = u * cosine - v * sine;
  v = u * sine + v * cosine;
  u = turned;
}

TN_INLINE void rotate_pair(float angle, float pair[2]) { rotate(angle, pair[0], pair[1]); }
