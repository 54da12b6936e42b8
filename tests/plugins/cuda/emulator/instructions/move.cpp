// Moves between registers, loads and stores, and conversions of addresses.
#include <cstring>

#include "instructions/lanewise.hpp"

namespace tenon::emulator {
namespace {

void pack(Warp& warp, const Instruction& instruction) {
  const std::vector<Slot>& parts = instruction.operands[1].items;
  const Type part{Type::kUnsigned, static_cast<uint8_t>(instruction.types[0].bits / parts.size())};
  Register packed{};
  for (size_t i = 0; i < parts.size(); ++i) {
    const Register& source = warp.read(parts[i]);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      packed[lane] |= (source[lane] & part.mask()) << i * part.bits;
    }
  }
  Register& target = warp.write(instruction.operands[0]);
  for_lanes(warp.active, [&](int lane) { target[lane] = packed[lane]; });
}

void unpack(Warp& warp, const Instruction& instruction) {
  const std::vector<Slot>& parts = instruction.operands[0].items;
  const size_t bits = instruction.types[0].bits / parts.size();
  const Register packed = warp.read(instruction.operands[1]);
  for (size_t i = 0; i < parts.size(); ++i) {
    Register& target = warp.write(parts[i]);
    for_lanes(warp.active, [&](int lane) { target[lane] = packed[lane] >> i * bits; });
  }
}

template <class Element>
void load(Warp& warp, const Instruction& instruction) {
  const std::vector<Slot>& targets = instruction.operands[0].items;
  const size_t bytes = targets.size() * sizeof(Element);
  for_lanes(warp.active, [&](int lane) {
    const uint64_t address = warp.address(instruction.operands[1], lane);
    const std::byte* place = warp.at(instruction.space, address, bytes, bytes, lane);
    for (const Slot target : targets) {
      Element element;
      std::memcpy(&element, place, sizeof(element));
      warp.write(target)[lane] = static_cast<uint64_t>(element);
      place += sizeof(element);
    }
  });
}

template <class Element>
void store(Warp& warp, const Instruction& instruction) {
  const std::vector<Slot>& sources = instruction.operands[1].items;
  const size_t bytes = sources.size() * sizeof(Element);
  for_lanes(warp.active, [&](int lane) {
    const uint64_t address = warp.address(instruction.operands[0], lane);
    std::byte* place = warp.at(instruction.space, address, bytes, bytes, lane);
    for (const Slot source : sources) {
      std::memcpy(place, &warp.read(source)[lane], sizeof(Element));
      place += sizeof(Element);
    }
  });
  if (instruction.space != Space::kLocal) {
    warp.cluster.note_progress();
  }
}

Handler decode_access(Opcode& opcode) {
  Instruction& instruction = opcode.instruction;
  const bool stores = opcode.is("st");
  instruction.space = opcode.take_space();
  opcode.take_memory_hints();
  opcode.take_one_of({"v2", "v4"});
  const auto choose = [&](auto zero) -> Handler {
    return stores ? store<decltype(zero)> : load<decltype(zero)>;
  };
  const Type type{opcode.type().kind, static_cast<uint8_t>(8 * opcode.type().bytes())};
  if (type.bits == 8) {
    return type.is_signed() ? choose(int8_t{}) : choose(uint8_t{});
  }
  return by_integer_type(type, choose);
}

void to_generic(Warp& warp, const Instruction& instruction) {
  const uint64_t window = window_of(instruction.space);
  const uint64_t mask = instruction.space == Space::kShared ? UINT32_MAX : UINT64_MAX;
  compute_lanes<1>(warp, instruction, [=](uint64_t address) { return window + (address & mask); });
}

void from_generic(Warp& warp, const Instruction& instruction) {
  const uint64_t window = window_of(instruction.space);
  compute_lanes<1>(warp, instruction, [=](uint64_t address) { return address - window; });
}

void is_in_space(Warp& warp, const Instruction& instruction) {
  const uint64_t window = window_of(instruction.space) >> kWindowShift;
  compute_lanes<1>(warp, instruction,
                   [=](uint64_t address) { return address >> kWindowShift == window; });
}

void map_to_cta(Warp& warp, const Instruction& instruction) {
  const uint64_t window = instruction.space == Space::kGeneric ? window_of(Space::kShared) : 0;
  compute_lanes<2>(warp, instruction, [=](uint32_t address, uint32_t rank) {
    return window + shared_address_in(rank, address);
  });
}

}  // namespace

Handler decode_move(Opcode& opcode) {
  Instruction& instruction = opcode.instruction;
  if (opcode.is("mov") && opcode.operand_count() == 2) {
    if (instruction.operands[0].is_list) {
      return unpack;
    }
    return instruction.operands[1].is_list ? pack : lanewise([](uint64_t a) { return a; });
  }
  if (opcode.is({"ld", "ldu", "st"}) && opcode.operand_count() >= 2) {
    return decode_access(opcode);
  }
  if (!opcode.is({"cvta", "isspacep", "mapa"})) {
    return nullptr;
  }
  instruction.space = opcode.take_space();
  if (opcode.is("cvta")) {
    return opcode.take("to") ? from_generic : to_generic;
  }
  return opcode.is("mapa") ? map_to_cta : is_in_space;
}

}  // namespace tenon::emulator
