// Device memory, as the SDK's generated code reaches it, and the float types that kernels compute
// with.

#pragma nv_diag_suppress 68  // generated code multiplies by negative constants as unsigned

/// Addresses are passed as integers. This tells the compiler that they are of global memory.
template <class Element>
TN_INLINE Element* global(long long address) {
  return (Element*)__cvta_global_to_generic(address);
}

using tn_address = long long;
using tn_words2 = uint2;
using tn_words4 = uint4;
#define TN_POINTER(Stored, address) global<Stored>(address)
#include "memory.inl"

#if TN_TIER >= 80
TN_INLINE unsigned round_to_bf16(float value) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#undef tn_encode_bf16
#define tn_encode_bf16 round_to_bf16
#endif

struct F32 {
  using Stored = float;
  TN_INLINE float widen(Stored stored) { return stored; }
  TN_INLINE Stored narrow(float value) { return value; }
};

#define TN_CODED_TYPE(Name, StoredType, name)                                \
  struct Name {                                                              \
    using Stored = StoredType;                                               \
    TN_INLINE auto widen(Stored stored) { return tn_decode_##name(stored); } \
    TN_INLINE Stored narrow(float value) { return tn_encode_##name(value); } \
  };
TN_CODED_TYPE(F16, unsigned short, f16)
TN_CODED_TYPE(BF16, unsigned short, bf16)
TN_CODED_TYPE(E4M3, unsigned char, f8_e4m3)
TN_CODED_TYPE(E5M2, unsigned char, f8_e5m2)
TN_CODED_TYPE(I8, unsigned char, i8)

template <class First, class Second>
constexpr bool kSame = false;
template <class Type>
constexpr bool kSame<Type, Type> = true;

/// Elements that move in accesses of up to 16 bytes.
template <class Element, int kCount>
struct alignas(kCount * sizeof(Element) < 16 ? kCount * sizeof(Element) : 16) Run {
  Element at[kCount];
};

/// These two move a run of a row that stage.cu makes, which is aligned as a Run is.
template <int kCount>
TN_INLINE void load_staged(long long address, long long offset, float (&values)[kCount]) {
  const auto run = *(const Run<float, kCount>*)(global<float>(address) + offset);
  memcpy(values, run.at, sizeof(run));
}

template <class Type, int kCount>
TN_INLINE void store_staged(long long address, long long offset, const float (&values)[kCount]) {
  Run<typename Type::Stored, kCount> run;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    run.at[i] = Type::narrow(values[i]);
  }
  // The compiler would store a Run element by element.
  const long long place = address + offset * (long long)sizeof(run.at[0]);
  unsigned words[(sizeof(run) + 3) / 4];
  memcpy(words, run.at, sizeof(run));
  if constexpr (sizeof(run) >= 16) {
#pragma unroll
    for (int i = 0; i < sizeof(run) / 4; i += 4) {
      tn_store_words4(place + 4 * i, {words[i], words[i + 1], words[i + 2], words[i + 3]});
    }
  } else if constexpr (sizeof(run) == 8) {
    tn_store_words2(place, {words[0], words[1]});
  } else if constexpr (sizeof(run) == 4) {
    tn_store_bits32(place, words[0]);
  } else {
    global<typename Type::Stored>(address)[offset] = run.at[0];
  }
}
