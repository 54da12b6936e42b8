// An instruction, decoded once so that a warp can run it without looking at text.
#pragma once

#include <array>
#include <vector>

#include "ptx/syntax.hpp"

namespace tenon::emulator {

constexpr int kWarpSize = 32;

/// One bit for each lane of a warp.
using LaneMask = uint32_t;
constexpr LaneMask kAllLanes = ~LaneMask{0};

/// A register in every lane. The bits above its type's width mean nothing, so readers drop them.
using Register = std::array<uint64_t, kWarpSize>;

/// The number of a warp's register or, if negative, the complement of the number of a constant.
using Slot = int32_t;

/// The registers that every warp has, before those that the module declares.
enum FixedSlot : Slot {
  kSink,  // written `_`
  kCarry,
  kThreadIndex,  // these four have an x, a y and a z
  kCtaSize = kThreadIndex + 3,
  kCtaIndex = kCtaSize + 3,
  kGridSize = kCtaIndex + 3,
  kLaneIndex = kGridSize + 3,
  kWarpIndex,
  kLanesBelow,
  kLanesUpTo,
  kLanesAbove,
  kLanesFrom,
  kLaneBit,
  kClusterRank,
  kClusterSize,
  kClusterIndex,
  kClusterCount,
  kDynamicSharedBytes,
  kFixedSlots
};

struct Operand {
  Slot slot = kSink;
  bool negated = false;
  bool is_list = false;
  uint64_t offset = 0;            // as in `[%rd1+16]`
  std::vector<Slot> items;        // of a list, or a tensor's coordinates, or else the slot alone
  std::vector<Symbol> variables;  // those that it names
};

enum class Rounding : uint8_t { kNearestEven, kTowardZero, kDown, kUp, kNearestAway };

class Warp;
struct Instruction;
/// Runs an instruction in the warp's active lanes.
using Handler = void (*)(Warp&, const Instruction&);

struct Instruction {
  Handler run = nullptr;
  Slot guard = kSink;  // the sink if there is none
  bool guard_negated = false;

  /// Which lanes must reach the instruction before any of them runs it.
  enum Convergence : uint8_t { kNone, kWholeWarp, kMaskInLastOperand } convergence = kNone;
  Space space = Space::kGeneric;
  Rounding rounding = Rounding::kNearestEven;
  bool flushes = false;         // .ftz
  bool saturates = false;       // .sat
  bool rectifies = false;       // .relu
  std::array<Type, 4> types{};  // in the opcode's order
  uint32_t variant = 0;         // means what the handler's own file says

  std::vector<Operand> operands;
  const Function* function = nullptr;  // the one that a `call` enters or a `ret` leaves
  int line = 0;
};

}  // namespace tenon::emulator
