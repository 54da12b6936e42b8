// RoPE's turn of one pair. The prelude's sine reduces large angles exactly.

void rotate_pair(float angle, inout float pair[2]) {
  float sine = sinf(angle);
  float cosine = cosf(angle);
  pair = float[2](pair[0] * cosine - pair[1] * sine, pair[0] * sine + pair[1] * cosine);
}
