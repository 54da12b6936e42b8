#include "instructions/fragments.hpp"

#include "instructions/lanewise.hpp"

namespace tenon::emulator {
namespace {

/// Calls `put(row, k, value)` for the elements of one register: 8 rows of 16 bytes.
template <class Put>
void read_piece(const Register& piece, Type type, Put put) {
  const ElementReader read(type);
  const int count = 32 / type.bits;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < count; ++i) {
      put(lane / 4, lane % 4 * count + i, read(piece[lane] >> i * type.bits));
    }
  }
}

void require_bits(const Operand& registers, int bits) {
  if (static_cast<int>(registers.items.size()) * kWarpSize * 32 != bits) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a matrix has the wrong number of registers");
  }
}

uint64_t add_to_sum(uint64_t sum, float product, Type type) {
  if (type.kind == Type::kF32) {
    return to_bits(from_bits<float>(sum) + product);
  }
  return type.is_float() ? narrow(widen(sum, type) + product, type, Rounding::kNearestEven)
                         : sum + static_cast<int64_t>(product);
}

}  // namespace

void require_whole_warp(const Warp& warp) {
  if (warp.active != kAllLanes) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "only lanes 0x", std::hex, warp.active,
         " run an instruction that needs the whole warp");
  }
}

void WarpProduct::read_left(const Warp& warp, const Operand& registers, Type type) {
  require_bits(registers, rows * depth * type.bits);
  const int stacked = rows / 8;
  for (int i = 0; i < std::ssize(registers.items); ++i) {
    const int first_row = i % stacked * 8;
    const int first_k = i / stacked * 128 / type.bits;
    read_piece(warp.read(registers.items[i]), type,
               [&](int row, int k, float value) { left[first_row + row][first_k + k] = value; });
  }
}

void WarpProduct::read_right(const Warp& warp, const Operand& registers, Type type) {
  require_bits(registers, columns * depth * type.bits);
  for (int i = 0; i < std::ssize(registers.items); ++i) {
    const int first_k = i * 128 / type.bits;
    read_piece(warp.read(registers.items[i]), type,
               [&](int column, int k, float value) { right[0][first_k + k][column] = value; });
  }
}

void WarpProduct::accumulate(Warp& warp, const Operand& target, const Operand* addend, Type type,
                             float sign) const {
  require_bits(target, rows * columns * type.bits);
  const int stacked = rows / 8;
  const bool paired = type.bits == 16;  // then one register holds both of a lane's columns
  for (int piece = 0; piece < stacked * columns / 8; ++piece) {
    const int first = paired ? piece : 2 * piece;
    const int second = paired ? piece : first + 1;
    static constexpr Register kZeros{};
    const Register& even_addend = addend != nullptr ? warp.read(addend->items.at(first)) : kZeros;
    const Register& odd_addend = addend != nullptr ? warp.read(addend->items.at(second)) : kZeros;
    Register& even_target = warp.write(target.items[first]);
    Register& odd_target = warp.write(target.items[second]);
    const auto& panel = right[piece / stacked];
    for (int row = 0; row < 8; ++row) {
      const auto& factors = left[piece % stacked * 8 + row];
      std::array<float, 8> sums{};
      for (int k = 0; k < depth; ++k) {
#pragma GCC unroll 8
        for (int column = 0; column < 8; ++column) {
          sums[column] += factors[k] * panel[k][column];
        }
      }
      for (int quarter = 0; quarter < 4; ++quarter) {
        const int lane = 4 * row + quarter;
        const uint64_t even = add_to_sum(even_addend[lane], sign * sums[2 * quarter], type);
        const uint64_t odd =
            add_to_sum(odd_addend[lane] >> (paired ? 16 : 0), sign * sums[2 * quarter + 1], type);
        odd_target[lane] = odd;
        even_target[lane] = paired ? odd << 16 | even : even;
      }
    }
  }
}

}  // namespace tenon::emulator
