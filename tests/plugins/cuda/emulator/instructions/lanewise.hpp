// Makes a handler of a function that computes one lane's result from that lane's operands.
#pragma once

#include <type_traits>
#include <utility>

#include "instructions/decode.hpp"
#include "machine/warp.hpp"

namespace tenon::emulator {

template <class Value>
Value from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<Value, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::is_same_v<Value, double>) {
    return std::bit_cast<double>(bits);
  } else if constexpr (std::is_same_v<Value, bool>) {
    return (bits & 1) != 0;
  } else {
    return static_cast<Value>(bits);
  }
}

inline uint64_t to_bits(float value) { return std::bit_cast<uint32_t>(value); }
inline uint64_t to_bits(double value) { return std::bit_cast<uint64_t>(value); }

/// Sets the first operand to `compute(bits...)` of the next kSources operands, in each active lane.
template <size_t kSources, class Compute>
void compute_lanes(Warp& warp, const Instruction& instruction, Compute compute) {
  if (instruction.operands.size() != kSources + 1) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the instruction should have ", kSources + 1, " operands");
  }
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    const std::array sources{warp.read(instruction.operands[kIndex + 1]).data()...};
    Register& target = warp.write(instruction.operands[0]);
    const auto one = [&](int lane) { target[lane] = compute(sources[kIndex][lane]...); };
    if (warp.active != kAllLanes) {
      for_lanes(warp.active, one);
      return;
    }
#pragma GCC unroll 4
    for (int lane = 0; lane < kWarpSize; ++lane) {
      one(lane);
    }
  }(std::make_index_sequence<kSources>());
}

template <class Function, class Result, class... Sources>
Handler lanewise(Result (Function::* /*signature*/)(Sources...) const) {
  return [](Warp& warp, const Instruction& instruction) {
    compute_lanes<sizeof...(Sources)>(warp, instruction, [](auto... bits) {
      return static_cast<uint64_t>(Function()(from_bits<Sources>(bits)...));
    });
  };
}

/// For a lambda without captures that returns an integer. Its parameters give the operands' types.
template <class Function>
Handler lanewise(Function /*function*/) {
  return lanewise<Function>(&Function::operator());
}

/// Calls `choose` with a zero of the C++ type for an integer type of 16 bits or more.
template <class Choose>
Handler by_integer_type(Type type, Choose choose) {
  switch (type.bits) {
    case 16:
      return type.is_signed() ? choose(int16_t{}) : choose(uint16_t{});
    case 32:
      return type.is_signed() ? choose(int32_t{}) : choose(uint32_t{});
    case 64:
      return type.is_signed() ? choose(int64_t{}) : choose(uint64_t{});
    default:
      return nullptr;
  }
}

}  // namespace tenon::emulator
