// QUANTIZE, by the steps in abi/scheme.h. kLanes threads write a block, each of them whole bytes.
//
// Generated: load_x.

constexpr int kCodesPerByte = 8 / kBits;

template <class Type>
TN_INLINE float ideal_scale(float peak) {
  return kFullRange && !kSame<Type, E8M0> ? peak / -(kTop + 1.0f) : fabsf(peak) / kTop;
}

/// Returns the scale as stored.
template <class Type>
TN_INLINE float store_scale(float scale, long long address, bool writes) {
  const float largest = kSame<Type, F16>    ? 65504.0f
                        : kSame<Type, BF16> ? tn_from_bits(0x7f7f0000u)
                                            : tn_from_bits(0x7f7fffffu);
  const auto bits = Type::narrow(fminf(fmaxf(scale, -largest), largest));
  const float stored = Type::widen(bits);
  if (writes) {
    *global<typename Type::Stored>(address) = stored == 0 ? 0 : bits;
  }
  return stored;
}

TN_INLINE float tensor_scale(const Arguments& a) {
  if constexpr (kHasTensorScale) {
    const float peak =
        peak_over<kThreads>(threadIdx.x < a.peak_count ? global<float>(a.peaks)[threadIdx.x] : 0);
    const float scale = !kHasScales ? ideal_scale<TensorScale>(peak)
                                    : fabsf(peak) / kTop / (kSame<Scale, E4M3> ? 448.0f : 1.0f);
    return store_scale<TensorScale>(scale, a.tensor_scale, blockIdx.x == 0 && threadIdx.x == 0);
  }
  return 1;
}

TN_INLINE unsigned encode(float quotient) {
  const float bottom = kFullRange ? -kTop - 1 : -kTop;
  const float clamped = quotient != quotient ? 0 : fminf(fmaxf(quotient, bottom), kTop);
  if constexpr (!kFloatCodes) {
    return __float2int_rn(clamped) & ((1 << kBits) - 1);
  } else if constexpr (kBits == 4) {
    return tn_narrow_f4_e2m1(clamped);
  } else {
    return kTop == 448 ? E4M3::narrow(clamped) : E5M2::narrow(clamped);
  }
}

TN_KERNEL(quantize, kThreads) {
  begin_kernel();
  float step = tensor_scale(a);
  const int lane = threadIdx.x % kLanes;
  const long long item = (long long)blockIdx.x * (kThreads / kLanes) + threadIdx.x / kLanes;
  const bool exists = item < a.rows * a.row_blocks;
  const Index row = exists ? (Index)item / (Index)a.row_blocks : 0;
  const long long first = (item - row * a.row_blocks) * a.block;
  const int count = exists ? min(a.block, a.length - first) : 0;
  const long long block = row * a.block_pitch + (item - row * a.row_blocks);
  long long codes = a.codes + block * a.block_bytes;
  const long long end = codes + a.block_bytes;

  if constexpr (kHasScales) {
    float peak = 0;
    for (int j = lane; j < count; j += kLanes) {
      peak = with_value(peak, load_x(a, row, first + j));
    }
    const float ideal = ideal_scale<Scale>(peak_over<kLanes>(peak));
    const long long place = kScaleInside ? codes : a.scales + block * sizeof(Scale::Stored);
    step *= store_scale<Scale>(step == 0 ? 0 : ideal / step, place, exists && lane == 0);
    codes += kScaleInside ? sizeof(Scale::Stored) : 0;
  }

#pragma unroll 1
  for (int byte = lane; exists && codes + byte < end; byte += kLanes) {
    // Q4_0 keeps values j and j + 16 in a byte, and adds 8 to each.
    constexpr bool kPlanar = kScaleInside && kBits == 4;
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < kCodesPerByte; ++i) {
      const int j = kPlanar ? byte + 16 * i : byte * kCodesPerByte + i;
      bits |= encode(j < count && step != 0 ? load_x(a, row, first + j) / step : 0) << (i * kBits);
    }
    global<unsigned char>(codes)[byte] = kPlanar ? bits ^ 0x88 : bits;
  }
}
