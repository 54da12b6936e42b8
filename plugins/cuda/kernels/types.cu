// Element types, and loads and stores of runs of neighbouring elements.

template <class StoredType, class ComputeType>
struct Exactly {
  using Stored = StoredType;
  using Compute = ComputeType;
  TN_INLINE Compute widen(Stored stored) { return stored; }
  TN_INLINE Stored narrow(Compute value) { return (Stored)value; }
};

using F32 = Exactly<float, float>;
using I8 = Exactly<signed char, int>;
using U8 = Exactly<unsigned char, int>;
using I16 = Exactly<short, int>;
using I32 = Exactly<int, int>;
using I64 = Exactly<long long, long long>;

struct Bool {
  using Stored = unsigned char;
  using Compute = bool;
  TN_INLINE bool widen(Stored stored) { return stored != 0; }
  TN_INLINE Stored narrow(bool value) { return value; }
};

#define TN_SMALL_FLOAT(Name, StoredType, name)                               \
  struct Name {                                                              \
    using Stored = StoredType;                                               \
    using Compute = float;                                                   \
    TN_INLINE float widen(Stored stored) { return tn_widen_##name(stored); } \
    TN_INLINE Stored narrow(float value) { return tn_narrow_##name(value); } \
  };
TN_SMALL_FLOAT(F16, unsigned short, f16)
TN_SMALL_FLOAT(E4M3, unsigned char, f8_e4m3)
TN_SMALL_FLOAT(E5M2, unsigned char, f8_e5m2)
TN_SMALL_FLOAT(E8M0, unsigned char, e8m0)

struct BF16 {
  using Stored = unsigned short;
  using Compute = float;
  TN_INLINE float widen(Stored stored) { return tn_widen_bf16(stored); }
  TN_INLINE Stored narrow(float value) {
#if TN_TIER >= 80
    Stored bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    return tn_narrow_bf16(value);
#endif
  }
};

template <class First, class Second>
constexpr bool kSame = false;
template <class Type>
constexpr bool kSame<Type, Type> = true;

/// Addresses are passed as integers. This tells the compiler that they are of global memory.
template <class Element>
TN_INLINE Element* global(long long address) {
  return (Element*)__cvta_global_to_generic(address);
}

/// Elements that move in accesses of up to 16 bytes.
template <class Element, int kCount>
struct alignas(kCount * sizeof(Element) < 16 ? kCount * sizeof(Element) : 16) Run {
  Element at[kCount];
};

/// With kWhole the elements are neighbours, and aligned as a Run is.
template <class Type, bool kWhole, int kCount>
TN_INLINE void load(long long address, long long offset, long long stride,
                    typename Type::Compute (&values)[kCount]) {
  using Stored = typename Type::Stored;
  const Stored* first = global<Stored>(address) + offset;
  Run<Stored, kCount> run;
  if constexpr (kWhole) {
    run = *(const Run<Stored, kCount>*)first;
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    values[i] = Type::widen(kWhole ? run.at[i] : first[i * stride]);
  }
}

template <class Type, bool kWhole, int kCount>
TN_INLINE void store(long long address, long long offset, long long stride,
                     const typename Type::Compute (&values)[kCount]) {
  using Stored = typename Type::Stored;
  Stored* first = global<Stored>(address) + offset;
  Run<Stored, kCount> run;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    (kWhole ? run.at[i] : first[i * stride]) = Type::narrow(values[i]);
  }
  if constexpr (kWhole) {
    *(Run<Stored, kCount>*)first = run;
  }
}

template <class Type>
TN_INLINE typename Type::Compute load_one(long long address, long long offset) {
  return Type::widen(global<typename Type::Stored>(address)[offset]);
}

/// The bits of a field of a quantized block, which may have any alignment.
TN_INLINE unsigned load_bytes(const unsigned char* place, int count) {
  unsigned bits = 0;
#pragma unroll
  for (int i = 0; i < count; ++i) {
    bits |= (unsigned)place[i] << (8 * i);
  }
  return bits;
}

/// The same, at an offset in a block. With kEven the block is aligned to 2 bytes, and the compiler
/// makes one load serve two neighbouring fields.
template <bool kEven>
TN_INLINE unsigned load_field(const unsigned char* block, unsigned offset, int count) {
  if (!kEven || count > 1) {
    return load_bytes(block + offset, count);
  }
  return ((const unsigned short*)block)[offset / 2] >> (offset % 2 * 8) & 255;
}
