// RoPE's turn of one pair, where the driver flushes subnormals to zero.
#include "rotation.inl"

void tn_gradual_rotate_pair(float angle, inout float pair[2]) {
  const bool tiny = is_tiny(pair[0]) && is_tiny(pair[1]);
  if (tiny) {
    pair = float[2](lifted(pair[0]), lifted(pair[1]));
  }
  rotate_pair(angle, pair);
  if (tiny) {
    pair = float[2](lowered(pair[0]), lowered(pair[1]));
  }
}
