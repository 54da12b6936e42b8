// Asynchronous copies: `cp.async`, and TMA's bulk and tensor copies. Each is done as it is issued.
#include <algorithm>
#include <cstring>

#include "instructions/barrier.hpp"
#include "instructions/decode.hpp"
#include "machine/tensor_map.hpp"

namespace tenon::emulator {
namespace {

enum CopyVariant : uint32_t { kHasSourceSize = 1, kMulticast = 2 };

/// Fills what the source lacks with zeros.
void copy_async(Warp& warp, const Instruction& instruction) {
  const std::vector<Operand>& operands = instruction.operands;
  const uint32_t bytes = warp.uniform(operands.at(2));
  const Register& source_bytes =
      warp.read(operands.at(instruction.variant == kHasSourceSize ? 3 : 2));
  for_lanes(warp.active, [&](int lane) {
    const uint32_t given = source_bytes[lane];
    if (given > bytes) {
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a copy of ", bytes, " bytes has a source of ", given);
    }
    std::byte* target =
        warp.at(Space::kShared, warp.address(operands[0], lane), bytes, bytes, lane);
    std::memset(target, 0, bytes);
    if (given > 0) {
      std::memcpy(target,
                  warp.at(Space::kGlobal, warp.address(operands[1], lane), given, bytes, lane),
                  given);
    }
  });
}

/// Calls `copy` with the shared address of each target, and reports the bytes that it returns to
/// that CTA's mbarrier. A multicast's mask follows the mbarrier among the operands.
template <class Copy>
void deliver(Warp& warp, const Instruction& instruction, int lane, int barrier_operand, Copy copy) {
  const uint32_t target = warp.address(instruction.operands[0], lane);
  const uint32_t barrier = warp.address(instruction.operands.at(barrier_operand), lane);
  if (instruction.variant != kMulticast) {
    complete_bytes(warp, barrier, copy(target));
    return;
  }
  const uint16_t ranks = warp.read(instruction.operands.at(barrier_operand + 1))[lane];
  for_lanes(ranks, [&](int rank) {
    complete_bytes(warp, shared_address_in(rank, barrier), copy(shared_address_in(rank, target)));
  });
}

template <bool kLoads>
void copy_bulk(Warp& warp, const Instruction& instruction) {
  for_lanes(warp.active, [&](int lane) {
    const uint32_t bytes = warp.read(instruction.operands.at(2))[lane];
    if (bytes % kChunkBytes != 0) {
      fail(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned: a bulk copy of ", bytes, " bytes");
    }
    const auto copy = [&](uint64_t target) {
      if (bytes > 0) {
        const uint64_t source = warp.address(instruction.operands[1], lane);
        std::memcpy(
            warp.at(kLoads ? Space::kShared : Space::kGlobal, target, bytes, kChunkBytes, lane),
            warp.at(kLoads ? Space::kGlobal : Space::kShared, source, bytes, kChunkBytes, lane),
            bytes);
      }
      return bytes;
    };
    if (kLoads) {
      deliver(warp, instruction, lane, 3, copy);
    } else {
      copy(warp.address(instruction.operands[0], lane));
    }
  });
}

TensorMap read_map(Warp& warp, const Operand& tensor, int lane) {
  constexpr int kMapAlignment = 64;
  TensorMap map;
  std::memcpy(
      &map, warp.at(Space::kGeneric, warp.address(tensor, lane), sizeof(map), kMapAlignment, lane),
      sizeof(map));
  if (map.mark != TensorMap::kMark || map.rank != tensor.items.size()) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the operand is no tensor map of rank ",
         tensor.items.size());
  }
  return map;
}

using Coordinates = std::array<int64_t, TensorMap::kMostAxes>;

/// The global address of column 0 in a row of the box, unless that row is outside the tensor.
std::optional<uint64_t> row_address(const TensorMap& map, const Coordinates& corner, uint32_t row) {
  uint64_t address = map.address;
  for (uint32_t axis = 1; axis < map.rank; ++axis) {
    const uint64_t position = corner[axis] + row % map.box[axis];
    if (position >= map.sizes[axis]) {
      return std::nullopt;
    }
    address += position * map.strides[axis];
    row /= map.box[axis];
  }
  return address;
}

/// Outside the tensor a load gives zeros, and a store does nothing. Returns the box's bytes.
uint32_t copy_box(Warp& warp, const Operand& tensor, int lane, uint32_t shared, bool loads) {
  constexpr int kBoxAlignment = 128;
  const TensorMap map = read_map(warp, tensor, lane);
  Coordinates corner{};
  uint32_t bytes = map.element_bytes;
  for (uint32_t axis = 0; axis < map.rank; ++axis) {
    corner[axis] = static_cast<int32_t>(warp.read(tensor.items[axis])[lane]);
    bytes *= map.box[axis];
  }
  warp.at(Space::kShared, shared, bytes, kBoxAlignment, lane);
  const uint32_t row_bytes = map.box[0] * map.element_bytes;
  const auto tensor_row_bytes = static_cast<int64_t>(map.sizes[0] * map.element_bytes);
  for (uint32_t offset = 0; offset < bytes; offset += kChunkBytes) {
    std::byte* chunk =
        warp.at(Space::kShared, swizzle(shared + offset, map.swizzle_bytes), kChunkBytes, 1, lane);
    if (loads) {
      std::memset(chunk, 0, kChunkBytes);
    }
    const std::optional<uint64_t> row = row_address(map, corner, offset / row_bytes);
    const int64_t first = corner[0] * map.element_bytes + offset % row_bytes;
    const int64_t inside = std::min<int64_t>(kChunkBytes, tensor_row_bytes - first);
    if (row && first + kChunkBytes > 0 && inside > 0) {
      std::byte* global = warp.at(Space::kGlobal, *row + first, inside, kChunkBytes, lane);
      std::memcpy(loads ? chunk : global, loads ? global : chunk, inside);
    }
  }
  return bytes;
}

void load_box(Warp& warp, const Instruction& instruction) {
  for_lanes(warp.active, [&](int lane) {
    deliver(warp, instruction, lane, 2, [&](uint32_t target) {
      return copy_box(warp, instruction.operands[1], lane, target, true);
    });
  });
}

void store_box(Warp& warp, const Instruction& instruction) {
  for_lanes(warp.active, [&](int lane) {
    copy_box(warp, instruction.operands[0], lane, warp.address(instruction.operands.at(1), lane),
             false);
  });
}

}  // namespace

Handler decode_copy(Opcode& opcode) {
  if (!opcode.is("cp") || !opcode.take("async")) {
    return nullptr;
  }
  const bool bulk = opcode.take("bulk");
  if (opcode.take_one_of({"commit_group", "wait_group", "wait_all"}) >= 0) {
    opcode.take("read");
    return do_nothing;
  }
  const size_t policies = opcode.take("L2::cache_hint") ? 1 : 0;
  opcode.take_memory_hints();
  if (opcode.take_space() != Space::kShared || opcode.take_space() != Space::kGlobal) {
    return nullptr;
  }
  if (!bulk) {
    opcode.instruction.variant = (opcode.operand_count() > 3 + policies) * kHasSourceSize;
    return copy_async;
  }
  const bool loads = opcode.take_one_of({"mbarrier::complete_tx::bytes", "bulk_group"}) == 0;
  opcode.instruction.variant = opcode.take("multicast::cluster") * kMulticast;
  if (!opcode.take("tensor")) {
    return loads ? copy_bulk<true> : copy_bulk<false>;
  }
  opcode.take("tile");
  opcode.take_one_of({"1d", "2d", "3d", "4d", "5d"});
  return loads ? load_box : store_box;
}

}  // namespace tenon::emulator
