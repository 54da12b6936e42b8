// Conversions between element types, and the instructions of the IR, over runs of elements.
#include "kernels/math.hpp"
#include "kernels/widen.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {
namespace {

/// Applies `convert(source, target)` to each vector, and to the rest through a padded copy.
template <int64_t kSourceBytes, int64_t kTargetBytes, class Convert>
HWY_INLINE void convert_run(const void* from, int64_t count, void* to, Convert convert) {
  const auto* source = static_cast<const std::byte*>(from);
  auto* target = static_cast<std::byte*>(to);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    convert(source + i * kSourceBytes, target + i * kTargetBytes);
  }
  if (i < count) {
    alignas(kCacheLine) std::byte padded[kCacheLine]{};
    alignas(kCacheLine) std::byte converted[kCacheLine];
    std::memcpy(padded, source + i * kSourceBytes, (count - i) * kSourceBytes);
    convert(padded, converted);
    std::memcpy(target + i * kTargetBytes, converted, (count - i) * kTargetBytes);
  }
}

template <TenonType kType>
struct WidenFloats {
  static void run(const std::byte* source, int64_t count, void* target) {
    convert_run<kTypeBytes<kType>, 4>(source, count, target, [](const std::byte* from, void* to) {
      store(widen<kType>(from), static_cast<float*>(to));
    });
  }
};

template <class Stored, bool kTruth = false>
void widen_integer_run(const std::byte* source, int64_t count, void* target) {
  convert_run<sizeof(Stored), 4>(source, count, target, [](const std::byte* from, void* to) {
    const Ints values = widen_integers<Stored>(from);
    store(kTruth ? hn::Min(values, splat(1)) : values, static_cast<int32_t*>(to));
  });
}

/// For runs of a few vectors, a call to `memcpy` costs more than the copy.
HWY_INLINE void copy_words(const void* source, int64_t count, void* target) {
  if (kLanes < 8 || count % kLanes != 0 || count > 2 * kChunk) {
    std::memcpy(target, source, count * 4);
    return;
  }
  for (int64_t i = 0; i < count; i += kLanes) {
    store(load(static_cast<const int32_t*>(source) + i), static_cast<int32_t*>(target) + i);
  }
}

void widen_run(TenonType type, const std::byte* source, int64_t count, void* target) {
  switch (type) {
    case TENON_TYPE_F32:
    case TENON_TYPE_I32:
      return copy_words(source, count, target);
    case TENON_TYPE_I64:
    case TENON_TYPE_F64:
      return copy_words(source, count * 2, target);
    case TENON_TYPE_BOOL:
      return widen_integer_run<uint8_t, true>(source, count, target);
    case TENON_TYPE_I8:
      return widen_integer_run<int8_t>(source, count, target);
    case TENON_TYPE_U8:
      return widen_integer_run<uint8_t>(source, count, target);
    case TENON_TYPE_I16:
      return widen_integer_run<int16_t>(source, count, target);
    case TENON_TYPE_E8M0:
      return WidenFloats<TENON_TYPE_E8M0>::run(source, count, target);
    default:
      return for_float_type<WidenFloats>(type, source, count, target);
  }
}

/// Stores the low bits of `encode(lanes)`.
template <class Stored, class Encode>
HWY_INLINE void narrow_bits(const void* source, int64_t count, std::byte* target, Encode encode) {
  convert_run<4, sizeof(Stored)>(source, count, target, [encode](const void* from, void* to) {
    const hn::Rebind<Stored, IntTag> tag;
    const Ints bits = encode(load(static_cast<const int32_t*>(from)));
    hn::StoreU(hn::DemoteTo(tag, masked(bits, std::numeric_limits<Stored>::max())), tag,
               static_cast<Stored*>(to));
  });
}

/// Drops the low `kDropped` bits, to nearest even.
template <int kDropped>
HWY_INLINE Ints round_bits(Ints bits) {
  const Ints odd = masked(hn::ShiftRight<kDropped>(bits), 1);
  return hn::ShiftRight<kDropped>(bits + odd + splat((1 << (kDropped - 1)) - 1));
}

/// Encodes a float of `kBits` bits whose least normal number has the F32 exponent field `kLeast`.
/// Larger magnitudes become the code `kTop`.
template <int kBits, int kMantissa, int kLeast, int kTop>
HWY_INLINE Ints encode_small_float(Ints bits) {
  constexpr int kDropped = 23 - kMantissa;
  constexpr int kSign = 1 << (kBits - 1);
  const Ints magnitude = masked(bits, 0x7fffffff);
  // A sum with this power of two has the subnormal's code in its low bits.
  const Ints anchor = splat((kLeast + kDropped) << 23);
  const Ints subnormal = bits_of(from_bits(magnitude) + from_bits(anchor)) - anchor;
  const Ints normal = round_bits<kDropped>(magnitude) - splat((kLeast - 1) << kMantissa);
  const Ints code =
      hn::IfThenElse(magnitude < splat(kLeast << 23), subnormal, hn::Min(normal, splat(kTop)));
  return hn::IfThenElse(magnitude > splat(0x7f800000), splat(kSign - 1),
                        hn::Or(code, masked(hn::ShiftRight<32 - kBits>(bits), kSign)));
}

HWY_INLINE Ints encode_e4m3(Ints bits) { return encode_small_float<8, 3, 121, 0x7e>(bits); }
HWY_INLINE Ints encode_e5m2(Ints bits) { return encode_small_float<8, 2, 113, 0x7b>(bits); }

void narrow_halves(const void* source, int64_t count, std::byte* target) {
#if TENON_AVX2 || TENON_AVX512
  convert_run<4, 2>(source, count, target, [](const void* from, void* to) {
    const Floats values = load(static_cast<const float*>(from));
#if TENON_AVX512
    const Halves bits{_mm512_maskz_cvtps_ph(0xffff, values.raw, _MM_FROUND_TO_NEAREST_INT)};
#else
    const Halves bits{_mm256_cvtps_ph(values.raw, _MM_FROUND_TO_NEAREST_INT)};
#endif
    hn::StoreU(bits, hn::DFromV<Halves>(), static_cast<int16_t*>(to));
  });
#else
  narrow_bits<uint16_t>(source, count, target,
                        [](Ints bits) { return encode_small_float<16, 10, 113, 0x7c00>(bits); });
#endif
}

void narrow_run(TenonType type, const void* source, int64_t count, std::byte* target) {
  switch (type) {
    case TENON_TYPE_F16:
      return narrow_halves(source, count, target);
    case TENON_TYPE_BF16:
      return narrow_bits<uint16_t>(source, count, target, [](Ints bits) {
        const auto nan = masked(bits, 0x7fffffff) > splat(0x7f800000);
        return hn::IfThenElse(nan, splat(0x7fc0), round_bits<16>(bits));
      });
    case TENON_TYPE_F8_E4M3:
      return narrow_bits<uint8_t>(source, count, target,
                                  [](Ints bits) { return encode_e4m3(bits); });
    case TENON_TYPE_F8_E5M2:
      return narrow_bits<uint8_t>(source, count, target,
                                  [](Ints bits) { return encode_e5m2(bits); });
    case TENON_TYPE_BOOL:
    case TENON_TYPE_I8:
    case TENON_TYPE_U8:
      return narrow_bits<uint8_t>(source, count, target, [](Ints bits) { return bits; });
    case TENON_TYPE_I16:
      return narrow_bits<uint16_t>(source, count, target, [](Ints bits) { return bits; });
    default:
      copy_words(source, count * lane_bytes(type) / 4, target);
  }
}

void encode_run(TenonType type, const float* values, int64_t count, float step, float bottom,
                float top, std::byte* codes) {
  narrow_bits<uint8_t>(values, count, codes, [=](Ints bits) {
    const Floats quotient = step != 0 ? from_bits(bits) / splat(step) : splat(0.0F);
    const Floats bounded = hn::IfThenZeroElse(
        hn::IsNaN(quotient), hn::Min(hn::Max(quotient, splat(bottom)), splat(top)));
    switch (type) {
      case TENON_TYPE_F8_E4M3:
        return encode_e4m3(bits_of(bounded));
      case TENON_TYPE_F8_E5M2:
        return encode_e5m2(bits_of(bounded));
      case TENON_TYPE_F4_E2M1:
        return encode_small_float<4, 1, 127, 7>(bits_of(bounded));
      default:
        // A sum with this number has the nearest integer in its low bits.
        return bits_of(bounded + splat(0x1.8p23F));
    }
  });
}

template <class Lane, class Function>
void apply(void* result, const void* a, const void* b, const void* c, int64_t count) {
  // Two vectors at a time give a long formula work to do while it waits.
  constexpr int64_t kTogether = kLanes == 8 ? 2 : 1;
  for (int64_t first = 0; first < count; first += kTogether * kLanes) {
    const auto at = [&](int64_t i) TENON_INLINE {
      return Function()(load(static_cast<const Lane*>(a) + i),
                        load(static_cast<const Lane*>(b) + i),
                        load(static_cast<const Lane*>(c) + i));
    };
    auto* target = static_cast<hn::TFromV<decltype(at(0))>*>(result) + first;
    const auto values = at(first);
    if constexpr (kTogether == 2) {
      store(at(first + kLanes), target + kLanes);
    }
    store(values, target);
  }
}

template <class Lane, class Function>
Operator operator_of(Function /*function*/) {
  return apply<Lane, Function>;
}

/// The operator that gives `formula` of the vectors a, b and c.
#define TENON_OPERATOR(Lane, formula)                                            \
  operator_of<Lane>([](auto a, [[maybe_unused]] auto b, [[maybe_unused]] auto c) \
                        TENON_INLINE { return formula; })

template <class Mask>
HWY_INLINE Ints truth(Mask mask) {
  return hn::IfThenElseZero(hn::RebindMask(kInts, mask), splat(1));
}

HWY_INLINE Ints saturate(Floats a) {
#if TENON_AVX2
  // What is out of range converts to the least integer, whose complement is the greatest.
  const Ints converted{_mm256_cvttps_epi32(hn::IfThenZeroElse(hn::IsNaN(a), a).raw)};
  return hn::Xor(converted, bits_of(hn::VecFromMask(kFloats, a >= splat(0x1p31F))));
#else
  const Floats bounded = hn::Min(hn::Max(a, splat(-0x1p31F)), splat(0x1.fffffep30F));
  const Ints inside = hn::ConvertTo(kInts, hn::IfThenZeroElse(hn::IsNaN(a), bounded));
  return hn::IfThenElse(hn::RebindMask(kInts, a >= splat(0x1p31F)), splat(INT32_MAX), inside);
#endif
}

template <TenonOpcode kOpcode>
HWY_INLINE Floats arithmetic(Floats a, Floats b) {
  switch (kOpcode) {
    case TENON_IR_ADD:
      return a + b;
    case TENON_IR_SUBTRACT:
      return a - b;
    case TENON_IR_MULTIPLY:
      return a * b;
    case TENON_IR_DIVIDE:
      return a / b;
    case TENON_IR_ROUND:
      return hn::CopySign(hn::Round(a), a);
    case TENON_IR_MINIMUM:
      return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b);
    default:
      return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b);
  }
}

template <TenonOpcode kOpcode>
struct Single {
  HWY_INLINE Floats operator()(Floats a, Floats b, Floats /*c*/) const {
    return arithmetic<kOpcode>(a, b);
  }
};

template <TenonOpcode kInner, TenonOpcode kOuter>
struct Pair {
  HWY_INLINE Floats operator()(Floats a, Floats b, Floats c) const {
    Floats inner = arithmetic<kInner>(a, b);
    pin(inner);  // so that it is rounded
    return arithmetic<kOuter>(inner, c);
  }
};

/// Gives `find(opcode)`, with the opcode as a constant, or null if it is none of these.
template <TenonOpcode... kOpcodes, class Find>
Operator among(TenonOpcode opcode, Find find) {
  Operator found = nullptr;
  ((found = opcode == kOpcodes ? find(std::integral_constant<TenonOpcode, kOpcodes>()) : found),
   ...);
  return found;
}

Operator find_pair(TenonOpcode inner, TenonOpcode outer) {
  if (inner == TENON_IR_ROUND && outer == TENON_IR_ADD && HWY_TARGET != HWY_SCALAR) {
    return apply<float, Pair<TENON_IR_ROUND, TENON_IR_ADD>>;  // as in quantizing
  }
  return among<TENON_IR_ADD, TENON_IR_SUBTRACT, TENON_IR_MULTIPLY, TENON_IR_MINIMUM,
               TENON_IR_MAXIMUM>(inner, [outer](auto first) {
    return among<TENON_IR_ADD, TENON_IR_MULTIPLY, TENON_IR_DIVIDE, TENON_IR_MINIMUM,
                 TENON_IR_MAXIMUM>(outer, [](auto second) -> Operator {
      return apply<float, Pair<decltype(first)::value, second>>;
    });
  });
}

Operator float_operator(TenonOpcode opcode, TenonType result) {
  switch (opcode) {
    case TENON_IR_CAST:
      return result == TENON_TYPE_I32    ? TENON_OPERATOR(float, saturate(a))
             : result == TENON_TYPE_BOOL ? TENON_OPERATOR(float, truth(hn::Not(a == splat(0.0F))))
                                         : TENON_OPERATOR(float, a);
    case TENON_IR_BITCAST:
      return TENON_OPERATOR(float, a);
#if HWY_TARGET != HWY_SCALAR
    case TENON_IR_FLOOR:
      return TENON_OPERATOR(float, hn::CopySign(hn::Floor(a), a));
    case TENON_IR_CEIL:
      return TENON_OPERATOR(float, hn::CopySign(hn::Ceil(a), a));
    case TENON_IR_ROUND:
      return TENON_OPERATOR(float, hn::CopySign(hn::Round(a), a));
#endif
    case TENON_IR_SQRT:
      return TENON_OPERATOR(float, hn::Sqrt(a));
    case TENON_IR_RSQRT:
      return TENON_OPERATOR(float, splat(1.0F) / hn::Sqrt(a));
    case TENON_IR_EXP:
      return TENON_OPERATOR(float, exponential(a));
    case TENON_IR_LOG:
      return TENON_OPERATOR(float, logarithm(a));
    case TENON_IR_SIN:
      return TENON_OPERATOR(float, sine(a, 0));
    case TENON_IR_COS:
      return TENON_OPERATOR(float, sine(a, 1));
    case TENON_IR_TANH:
      return TENON_OPERATOR(float, hyperbolic_tangent(a));
    case TENON_IR_ERF:
      return TENON_OPERATOR(float, error_function(a));
    case TENON_IR_SIGMOID:
      return TENON_OPERATOR(float, sigmoid(a));
    case TENON_IR_NEGATE:
      return TENON_OPERATOR(float, hn::Neg(a));
    case TENON_IR_ABS:
      return TENON_OPERATOR(float, from_bits(masked(bits_of(a), 0x7fffffff)));
    case TENON_IR_EQUAL:
      return TENON_OPERATOR(float, truth(a == b));
    case TENON_IR_NOT_EQUAL:
      return TENON_OPERATOR(float, truth(hn::Not(a == b)));
    case TENON_IR_LESS:
      return TENON_OPERATOR(float, truth(a < b));
    case TENON_IR_LESS_EQUAL:
      return TENON_OPERATOR(float, truth(a <= b));
    default:
      return among<TENON_IR_ADD, TENON_IR_SUBTRACT, TENON_IR_MULTIPLY, TENON_IR_DIVIDE,
                   TENON_IR_MINIMUM, TENON_IR_MAXIMUM>(
          opcode, [](auto own) -> Operator { return apply<float, Single<own>>; });
  }
}

Operator integer_operator(TenonOpcode opcode, TenonType result) {
  switch (opcode) {
    case TENON_IR_CAST:
      return result == TENON_TYPE_F32    ? TENON_OPERATOR(int32_t, to_floats(a))
             : result == TENON_TYPE_BOOL ? TENON_OPERATOR(int32_t, truth(hn::Not(a == splat(0))))
                                         : TENON_OPERATOR(int32_t, a);
    case TENON_IR_BITCAST:
      return TENON_OPERATOR(int32_t, a);
    case TENON_IR_NARROW:
      return result == TENON_TYPE_U8 ? TENON_OPERATOR(int32_t, masked(a, 255))
             : result == TENON_TYPE_I8
                 ? TENON_OPERATOR(int32_t, hn::ShiftRight<24>(hn::ShiftLeft<24>(a)))
                 : nullptr;
    case TENON_IR_NEGATE:
      return TENON_OPERATOR(int32_t, splat(0) - a);
    case TENON_IR_ABS:
      return TENON_OPERATOR(int32_t, hn::IfThenElse(a < splat(0), splat(0) - a, a));
    case TENON_IR_ADD:
      return TENON_OPERATOR(int32_t, a + b);
    case TENON_IR_SUBTRACT:
      return TENON_OPERATOR(int32_t, a - b);
    case TENON_IR_MULTIPLY:
      return TENON_OPERATOR(int32_t, (a * b));
    case TENON_IR_MINIMUM:
      return TENON_OPERATOR(int32_t, hn::Min(a, b));
    case TENON_IR_MAXIMUM:
      return TENON_OPERATOR(int32_t, hn::Max(a, b));
    case TENON_IR_NOT:
      return result == TENON_TYPE_BOOL ? TENON_OPERATOR(int32_t, hn::Xor(a, splat(1)))
                                       : TENON_OPERATOR(int32_t, hn::Not(a));
    case TENON_IR_AND:
      return TENON_OPERATOR(int32_t, hn::And(a, b));
    case TENON_IR_OR:
      return TENON_OPERATOR(int32_t, hn::Or(a, b));
    case TENON_IR_XOR:
      return TENON_OPERATOR(int32_t, hn::Xor(a, b));
    case TENON_IR_SHIFT_LEFT:
      return TENON_OPERATOR(int32_t, a << masked(b, 31));
    case TENON_IR_SHIFT_RIGHT:
      return TENON_OPERATOR(int32_t, a >> masked(b, 31));
    case TENON_IR_EQUAL:
      return TENON_OPERATOR(int32_t, truth(a == b));
    case TENON_IR_NOT_EQUAL:
      return TENON_OPERATOR(int32_t, truth(hn::Not(a == b)));
    case TENON_IR_LESS:
      return TENON_OPERATOR(int32_t, truth(a < b));
    case TENON_IR_LESS_EQUAL:
      return TENON_OPERATOR(int32_t, truth(hn::Not(b < a)));
    case TENON_IR_SELECT:
      return TENON_OPERATOR(int32_t, hn::IfThenElse(a == splat(0), c, b));
    default:
      return nullptr;
  }
}

Operator find_operator(TenonOpcode opcode, TenonType result, TenonType operand) {
  if (lane_bytes(result) == 8 || lane_bytes(operand) == 8) {
    return nullptr;
  }
  return operand == TENON_TYPE_F32 ? float_operator(opcode, result)
                                   : integer_operator(opcode, result);
}

}  // namespace

const ElementKernels kElementKernels{widen_run, narrow_run, encode_run, find_operator, find_pair};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
