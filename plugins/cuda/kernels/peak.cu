// The peak of a set of values, as abi/scheme.h defines it.

TN_INLINE float greater_peak(float x, float y) {
  return fabsf(y) > fabsf(x) || (fabsf(y) == fabsf(x) && y > x) ? y : x;
}

TN_INLINE float with_value(float peak, float value) {
  return fabsf(value) < infinity() ? greater_peak(peak, value) : peak;
}

template <int kThreadCount>
TN_INLINE float peak_over(float peak) {
  return combine<kThreadCount>(peak, [](float x, float y) { return greater_peak(x, y); });
}
