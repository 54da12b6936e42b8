// `mma.sync`, and the loads and stores of its 8 by 8 matrices.
#include <cstring>

#include "instructions/decode.hpp"
#include "instructions/fragments.hpp"

namespace tenon::emulator {
namespace {

/// The variant is the depth.
template <int kRows>
void multiply_fragments(Warp& warp, const Instruction& instruction) {
  require_whole_warp(warp);
  WarpProduct product;
  product.rows = kRows;
  product.columns = 8;
  product.depth = static_cast<int>(instruction.variant);
  product.read_left(warp, instruction.operands.at(1), instruction.types[1]);
  product.read_right(warp, instruction.operands.at(2), instruction.types[2]);
  product.accumulate(warp, instruction.operands[0], &instruction.operands.at(3),
                     instruction.types[0]);
}

using Matrix = std::array<std::array<uint16_t, 8>, 8>;

/// One of the two elements that a lane holds. Variant 1 is `.trans`.
uint16_t& element_of(Matrix& matrix, const Instruction& instruction, int lane, int half) {
  const int across = lane % 4 * 2 + half;
  return instruction.variant == 1 ? matrix[across][lane / 4] : matrix[lane / 4][across];
}

/// Lane i has the address of row i of the matrices.
std::array<std::byte*, kWarpSize> matrix_rows(Warp& warp, const Instruction& instruction,
                                              const Operand& address, size_t matrices) {
  constexpr size_t kRowBytes = sizeof(Matrix::value_type);
  require_whole_warp(warp);
  std::array<std::byte*, kWarpSize> rows{};
  for (int lane = 0; lane < static_cast<int>(8 * matrices); ++lane) {
    rows.at(lane) =
        warp.at(instruction.space, warp.address(address, lane), kRowBytes, kRowBytes, lane);
  }
  return rows;
}

void load_matrices(Warp& warp, const Instruction& instruction) {
  const std::vector<Slot>& targets = instruction.operands[0].items;
  const auto rows = matrix_rows(warp, instruction, instruction.operands.at(1), targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    Matrix matrix;
    for (size_t row = 0; row < 8; ++row) {
      std::memcpy(matrix[row].data(), rows[8 * i + row], sizeof(matrix[row]));
    }
    Register& target = warp.write(targets[i]);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      target[lane] = uint64_t{element_of(matrix, instruction, lane, 1)} << 16 |
                     element_of(matrix, instruction, lane, 0);
    }
  }
}

void store_matrices(Warp& warp, const Instruction& instruction) {
  const std::vector<Slot>& sources = instruction.operands.at(1).items;
  const auto rows = matrix_rows(warp, instruction, instruction.operands[0], sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    Matrix matrix;
    const Register& source = warp.read(sources[i]);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      element_of(matrix, instruction, lane, 0) = source[lane];
      element_of(matrix, instruction, lane, 1) = source[lane] >> 16;
    }
    for (size_t row = 0; row < 8; ++row) {
      std::memcpy(rows[8 * i + row], matrix[row].data(), sizeof(matrix[row]));
    }
  }
}

}  // namespace

Handler decode_mma(Opcode& opcode) {
  if (!opcode.is({"mma", "ldmatrix", "stmatrix"}) || !opcode.take("sync") ||
      !opcode.take("aligned")) {
    return nullptr;
  }
  Instruction& instruction = opcode.instruction;
  instruction.convergence = Instruction::kWholeWarp;
  if (!opcode.is("mma")) {
    instruction.space = opcode.take_space();
    instruction.variant = opcode.take("trans") ? 1 : 0;
    opcode.take("m8n8");
    opcode.take_one_of({"x1", "x2", "x4"});
    return opcode.is("ldmatrix") ? load_matrices : store_matrices;
  }
  if (!opcode.take("row") || !opcode.take("col") || opcode.type(0).kind != opcode.type(3).kind ||
      opcode.type().kind == Type::kF64) {
    return nullptr;
  }
  if (opcode.take("m8n8k16")) {
    instruction.variant = 16;
    return multiply_fragments<8>;
  }
  const int shape = opcode.take_one_of({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  if (shape < 0) {
    return nullptr;
  }
  instruction.variant = 4 << shape;
  return multiply_fragments<16>;
}

}  // namespace tenon::emulator
