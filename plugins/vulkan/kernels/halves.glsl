// Rounding to f16 under a power of two, so that no finite value overflows.

float power_of_two(int exponent) { return uintBitsToFloat(uint(127 + exponent) << 23); }

// The exponent of the factor that takes a peak to between 2^14 and 2^15.
int exponent_for(float peak) { return min(14 + 127 - int(floatBitsToUint(peak) >> 23), 126); }

float peak_with(float peak, vec4 values) {
  vec4 sizes = abs(values);
  return max(max(peak, max(sizes.x, sizes.y)), max(sizes.z, sizes.w));
}

uvec2 to_halves(vec4 values) {
  return uvec2(packFloat2x16(f16vec2(values.xy)), packFloat2x16(f16vec2(values.zw)));
}
