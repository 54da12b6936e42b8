// Float arithmetic. An approximate instruction gives the host's result, which is more exact.
#include <cfloat>
#include <cmath>

#include "instructions/float_formats.hpp"
#include "instructions/lanewise.hpp"

namespace tenon::emulator {
namespace {

float flush_f32(float value) {
  return std::abs(value) < FLT_MIN ? std::copysign(0.0F, value) : value;
}

uint64_t canonical_bits(float value) { return std::isnan(value) ? 0x7fffffff : to_bits(value); }

template <size_t kSources, class Function>
void compute_f32(Warp& warp, const Instruction& instruction) {
  const HostRounding rounding(instruction.rounding);
  if (!instruction.flushes && !instruction.saturates) {
    compute_lanes<kSources>(warp, instruction, [](auto... bits) {
      return canonical_bits(Function()(from_bits<float>(bits)...));
    });
    return;
  }
  const auto flushed = [&](float value) { return instruction.flushes ? flush_f32(value) : value; };
  compute_lanes<kSources>(warp, instruction, [&](auto... bits) {
    const float result = Function()(flushed(from_bits<float>(bits))...);
    return canonical_bits(clamp_result(flushed(result), instruction));
  });
}

template <size_t kSources, class Function>
void compute_f64(Warp& warp, const Instruction& instruction) {
  const HostRounding rounding(instruction.rounding);
  compute_lanes<kSources>(warp, instruction, [](auto... bits) {
    return to_bits(Function()(from_bits<double>(bits)...));
  });
}

/// f16, bf16 and their pairs are computed as doubles, and then rounded.
template <size_t kSources, class Function>
void compute_halves(Warp& warp, const Instruction& instruction) {
  const Type type = instruction.types[0];
  const float* values = values_of(type.kind);
  const auto flushed = [&](double value) {
    return instruction.flushes ? flush(value, type) : value;
  };
  compute_lanes<kSources>(warp, instruction, [&](auto... bits) {
    uint64_t packed = 0;
    for (int shift = 0; shift < 16 * type.count; shift += 16) {
      const double result = Function()(flushed(values[bits >> shift & 0xffff])...);
      packed |= narrow(clamp_result(flushed(result), instruction), type, instruction.rounding)
                << shift;
    }
    return packed;
  });
}

template <size_t kSources, class Function>
Handler float_handler(Opcode& opcode, Function /*function*/) {
  opcode.take_float_modifiers();
  opcode.take_one_of({"approx", "full"});
  switch (opcode.type().kind) {
    case Type::kF64:
      return compute_f64<kSources, Function>;
    case Type::kF32:
      return compute_f32<kSources, Function>;
    case Type::kF16:
    case Type::kBf16:
      return compute_halves<kSources, Function>;
    default:
      return nullptr;
  }
}

/// Passes over a NaN, and puts -0 below +0.
template <bool kMaximum, class Number>
Number extremum(Number a, Number b) {
  if (std::isnan(a) || std::isnan(b)) {
    return std::isnan(a) ? b : a;
  }
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  return a_is_less == kMaximum ? b : a;
}

template <bool kMaximum>
Handler decode_extremum(Opcode& opcode) {
  if (opcode.take("NaN")) {
    return float_handler<2>(opcode, [](auto a, auto b) {
      return std::isunordered(a, b) ? a + b : extremum<kMaximum>(a, b);
    });
  }
  if (opcode.take("xorsign") && opcode.take("abs")) {
    return float_handler<2>(opcode, [](auto a, auto b) {
      const auto magnitude = extremum<kMaximum>(std::abs(a), std::abs(b));
      return std::signbit(a) != std::signbit(b) ? -magnitude : magnitude;
    });
  }
  return float_handler<2>(opcode, [](auto a, auto b) { return extremum<kMaximum>(a, b); });
}

Handler decode_float_function(Opcode& opcode) {
  if (opcode.is("rcp")) {
    return float_handler<1>(opcode, [](auto a) { return 1 / a; });
  }
  if (opcode.is("sqrt")) {
    return float_handler<1>(opcode, [](auto a) { return std::sqrt(a); });
  }
  if (opcode.is("rsqrt")) {
    return float_handler<1>(opcode, [](auto a) { return 1 / std::sqrt(a); });
  }
  if (opcode.is("ex2")) {
    return float_handler<1>(opcode, [](auto a) { return std::exp2(a); });
  }
  if (opcode.is("lg2")) {
    return float_handler<1>(opcode, [](auto a) { return std::log2(a); });
  }
  if (opcode.is("sin")) {
    return float_handler<1>(opcode, [](auto a) { return std::sin(a); });
  }
  if (opcode.is("cos")) {
    return float_handler<1>(opcode, [](auto a) { return std::cos(a); });
  }
  if (opcode.is("tanh")) {
    return float_handler<1>(opcode, [](auto a) { return std::tanh(a); });
  }
  return nullptr;
}

void copy_sign(Warp& warp, const Instruction& instruction) {
  const uint64_t sign = uint64_t{1} << (instruction.types[0].bits - 1);
  compute_lanes<2>(warp, instruction,
                   [=](uint64_t a, uint64_t b) { return (a & sign) | (b & ~sign); });
}

}  // namespace

Handler decode_float(Opcode& opcode) {
  if (!opcode.type().is_float()) {
    return nullptr;
  }
  if (opcode.is("add")) {
    return float_handler<2>(opcode, [](auto a, auto b) { return a + b; });
  }
  if (opcode.is("sub")) {
    return float_handler<2>(opcode, [](auto a, auto b) { return a - b; });
  }
  if (opcode.is("mul")) {
    return float_handler<2>(opcode, [](auto a, auto b) { return a * b; });
  }
  if (opcode.is({"fma", "mad"})) {
    return float_handler<3>(opcode, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  }
  if (opcode.is("div") && opcode.take("approx")) {
    // It multiplies by a reciprocal, which is zero for a divisor above 2^126.
    return float_handler<2>(
        opcode, [](auto a, auto b) { return std::abs(b) > 0x1p126F ? a * (0 / b) : a / b; });
  }
  if (opcode.is("div")) {
    return float_handler<2>(opcode, [](auto a, auto b) { return a / b; });
  }
  if (opcode.is("neg")) {
    return float_handler<1>(opcode, [](auto a) { return -a; });
  }
  if (opcode.is("abs")) {
    return float_handler<1>(opcode, [](auto a) { return std::abs(a); });
  }
  if (opcode.is({"min", "max"})) {
    return opcode.is("max") ? decode_extremum<true>(opcode) : decode_extremum<false>(opcode);
  }
  return opcode.is("copysign") ? copy_sign : decode_float_function(opcode);
}

}  // namespace tenon::emulator
