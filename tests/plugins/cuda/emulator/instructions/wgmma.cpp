// Hopper's warpgroup product. Each of the four warps computes its own 16 rows as it issues the
// instruction, and they meet where they wait for the result.
#include <charconv>
#include <cstring>

#include "instructions/barrier.hpp"
#include "instructions/decode.hpp"
#include "instructions/fragments.hpp"
#include "machine/tensor_map.hpp"

namespace tenon::emulator {
namespace {

/// A matrix in shared memory, as its descriptor lays it out. A line is a row of the left matrix or
/// a column of the right one. A transposed matrix has neighbouring lines next to each other.
class SharedMatrix {
 public:
  SharedMatrix(uint64_t descriptor, Type type, bool transposed)
      : start_(field(descriptor, 0)),
        leading_(field(descriptor, 16)),
        stride_(field(descriptor, 32)),
        row_bytes_(std::array{16U, 128U, 64U, 32U}[descriptor >> 62]),
        type_(type),
        transposed_(transposed) {
    if ((descriptor >> 49 & 7) != 0) {
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the emulator takes no descriptor with a base offset");
    }
  }

  /// Calls `put(line - first_line, k, value)` for each element.
  template <class Put>
  void read(Warp& warp, int first_line, int lines, int depth, Put put) const {
    const ElementReader value_of(type_);
    const int per_chunk = static_cast<int>(kChunkBytes) / type_.bytes();
    const int per_word = per_chunk / 2;
    for (int line = 0; line < lines; line += transposed_ ? per_chunk : 1) {
      for (int k = 0; k < depth; k += transposed_ ? 1 : per_chunk) {
        const uint32_t address = swizzle(start_ + offset(first_line + line, k), row_bytes_);
        std::array<uint64_t, 2> words{};
        std::memcpy(words.data(), warp.at(Space::kShared, address, kChunkBytes, 1, 0), kChunkBytes);
        for (int i = 0; i < per_chunk; ++i) {
          const float value = value_of(words[i < per_word ? 0 : 1] >> i * type_.bits % 64);
          put(transposed_ ? line + i : line, transposed_ ? k : k + i, value);
        }
      }
    }
  }

 private:
  static uint32_t field(uint64_t descriptor, int bit) {
    return (descriptor >> bit & 0x3fff) * kChunkBytes;
  }

  uint32_t offset(uint32_t line, uint32_t k) const {
    const uint32_t byte = (transposed_ ? line : k) * type_.bytes();
    const uint32_t row = transposed_ ? k : line;
    // Without a swizzle, a transposed matrix gives the two offsets each other's roles.
    const bool exchanged = transposed_ && row_bytes_ == kChunkBytes;
    return row % 8 * row_bytes_ + byte % row_bytes_ + row / 8 * (exchanged ? leading_ : stride_) +
           byte / row_bytes_ * (exchanged ? stride_ : leading_);
  }

  uint32_t start_;
  uint32_t leading_;
  uint32_t stride_;
  uint32_t row_bytes_;
  Type type_;
  bool transposed_;
};

/// The variant is the number of columns. The operands are the sums, the two matrices, whether to
/// add, then for floats two signs, then for 16-bit floats whether each shared matrix is transposed.
void multiply_warpgroup(Warp& warp, const Instruction& instruction) {
  require_whole_warp(warp);
  const std::vector<Operand>& operands = instruction.operands;
  const auto is_set = [&](size_t index) {
    return index < operands.size() && (warp.uniform(operands[index]) & 1) != 0;
  };
  const auto is_negative = [&](size_t index) {
    return index < operands.size() && static_cast<int32_t>(warp.uniform(operands[index])) < 0;
  };
  WarpProduct product;
  product.rows = WarpProduct::kMostRows;
  product.columns = static_cast<int>(instruction.variant);
  product.depth = 256 / instruction.types[1].bits;
  const bool left_in_registers = operands.at(1).is_list;
  if (left_in_registers) {
    product.read_left(warp, operands[1], instruction.types[1]);
  } else {
    SharedMatrix(warp.uniform(operands[1]), instruction.types[1], is_set(6))
        .read(warp, static_cast<int>(warp.index % 4) * product.rows, product.rows, product.depth,
              [&](int row, int k, float value) { product.left[row][k] = value; });
  }
  SharedMatrix(warp.uniform(operands.at(2)), instruction.types[2],
               is_set(left_in_registers ? 6 : 7))
      .read(warp, 0, product.columns, product.depth, [&](unsigned column, int k, float value) {
        product.right[column / 8][k][column % 8] = value;
      });
  product.accumulate(warp, operands[0], is_set(3) ? operands.data() : nullptr, instruction.types[0],
                     is_negative(4) != is_negative(5) ? -1 : 1);
}

}  // namespace

Handler decode_wgmma(Opcode& opcode) {
  if (!opcode.is("wgmma") || !opcode.take("sync") || !opcode.take("aligned")) {
    return nullptr;
  }
  opcode.instruction.convergence = Instruction::kWholeWarp;
  if (opcode.take("fence") || opcode.take("commit_group")) {
    return do_nothing;
  }
  if (opcode.take("wait_group")) {
    return sync_warpgroup;
  }
  constexpr std::string_view kRows = "m64n";
  const std::string_view shape = opcode.take_prefixed(kRows);
  if (shape.empty() || !opcode.take("mma_async")) {
    return nullptr;
  }
  uint32_t& columns = opcode.instruction.variant;
  std::from_chars(shape.data() + kRows.size(), shape.data() + shape.size(), columns);
  return columns % 8 == 0 && columns <= WarpProduct::kMostColumns ? multiply_warpgroup : nullptr;
}

}  // namespace tenon::emulator
