// The sum of the products of four signed bytes, by the instruction that the plugin's probe found.
TN_INLINE int dot_bytes(uint first, uint second, int sum) {
#if defined(TN_DOT_PTX)
  __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(first), "r"(second));
  return sum;
#elif defined(TN_DOT_KHR)
  return sum + dot_4x8packed_ss_int(first, second);
#elif defined(TN_DOT_GCN)
  return __builtin_amdgcn_sdot4(as_int(first), as_int(second), sum, false);
#elif defined(TN_DOT_RDNA3)
  return __builtin_amdgcn_sudot4(true, as_int(first), true, as_int(second), sum, false);
#else
  const int4 products = convert_int4(as_char4(first)) * convert_int4(as_char4(second));
  return sum + products.x + products.y + products.z + products.w;
#endif
}

TN_INLINE int dot_16_bytes(const uint first[4], uint4 second, int sum) {
  sum = dot_bytes(first[0], second.x, sum);
  sum = dot_bytes(first[1], second.y, sum);
  sum = dot_bytes(first[2], second.z, sum);
  return dot_bytes(first[3], second.w, sum);
}
