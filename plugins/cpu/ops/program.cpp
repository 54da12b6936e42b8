#include "ops/program.hpp"

#include <algorithm>
#include <cstring>
#include <functional>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/evaluate.hpp"

namespace tenon::cpu {
namespace {

/// The registers live on the stack, and in the first-level cache.
constexpr int64_t kRegisterFileBytes = 32768;
constexpr int64_t kMostRegisters = kRegisterFileBytes / (kPanel * 8);

template <class Result, class Operand, class Function>
void each(void* result, const void* a, const void* b, const void* /*c*/, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<Result*>(result)[i] = static_cast<Result>(
        Function()(static_cast<const Operand*>(a)[i], static_cast<const Operand*>(b)[i]));
  }
}

struct First {
  template <class Operand>
  Operand operator()(Operand a, Operand /*b*/) const {
    return a;
  }
};

/// Plain loops for what expressions do most with coordinates.
Operator wide_operator(TenonOpcode opcode, TenonType result, TenonType operand) {
  if (opcode == TENON_IR_CAST && operand == TENON_TYPE_I32 && result == TENON_TYPE_I64) {
    return each<int64_t, int32_t, First>;
  }
  if (operand != TENON_TYPE_I64) {
    return nullptr;
  }
  switch (opcode) {
    case TENON_IR_CAST:
      return result == TENON_TYPE_F32   ? each<float, int64_t, First>
             : result == TENON_TYPE_I32 ? each<int32_t, int64_t, First>
                                        : nullptr;
    case TENON_IR_ADD:
      return each<uint64_t, uint64_t, std::plus<>>;
    case TENON_IR_SUBTRACT:
      return each<uint64_t, uint64_t, std::minus<>>;
    case TENON_IR_MULTIPLY:
      return each<uint64_t, uint64_t, std::multiplies<>>;
    case TENON_IR_EQUAL:
      return each<int32_t, int64_t, std::equal_to<>>;
    case TENON_IR_LESS:
      return each<int32_t, int64_t, std::less<>>;
    case TENON_IR_LESS_EQUAL:
      return each<int32_t, int64_t, std::less_equal<>>;
    default:
      return nullptr;
  }
}

/// The last instruction that reads each one: past the end for a result, and -1 if none needs it.
std::vector<int32_t> last_readers(const sdk::Expression& expression) {
  const auto count = static_cast<int32_t>(expression.instructions.size());
  std::vector<int32_t> readers(count, -1);
  for (const int32_t result : expression.results) {
    readers[result] = count;
  }
  for (int32_t i = count - 1; i >= 0; --i) {
    for (const int32_t operand : expression.instructions[i].operands) {
      if (operand >= 0 && readers[i] >= 0) {
        readers[operand] = std::max(readers[operand], i);
      }
    }
  }
  return readers;
}

/// Makes one instruction of three operands from two, where the first has no other reader and the
/// tier has an operator for the pair. It returns that operator for each such instruction.
std::vector<Operator> join_pairs(const ElementKernels& kernels, sdk::Expression& expression) {
  std::vector<sdk::Instruction>& all = expression.instructions;
  std::vector<int> readers(all.size());
  for (const sdk::Instruction& each : all) {
    for (const int32_t operand : each.operands) {
      if (operand >= 0) {
        ++readers[operand];
      }
    }
  }
  for (const int32_t result : expression.results) {
    ++readers[result];
  }
  std::vector<Operator> pairs(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    sdk::Instruction& outer = all[i];
    const bool commutes = outer.opcode == TENON_IR_ADD || outer.opcode == TENON_IR_MULTIPLY;
    for (int side = 0; side < (commutes ? 2 : 1) && pairs[i] == nullptr; ++side) {
      const int32_t inner = outer.operands[side];
      if (outer.type == TENON_TYPE_F32 && inner >= 0 && readers[inner] == 1 &&
          pairs[inner] == nullptr) {
        pairs[i] = kernels.find_pair(all[inner].opcode, outer.opcode);
      }
      if (pairs[i] != nullptr) {
        outer.operands = {all[inner].operands[0], all[inner].operands[1], outer.operands[1 - side]};
      }
    }
  }
  return pairs;
}

}  // namespace

Program::Program(const Tier& tier, const sdk::Expression& given) : tier_(tier) {
  sdk::Expression expression = given;
  const std::vector<Operator> pairs = join_pairs(tier.elements, expression);
  const std::vector<sdk::Instruction>& instructions = expression.instructions;
  std::vector<int32_t> readers = last_readers(expression);
  std::vector<Place> places(instructions.size());
  std::vector<bool> taken;
  int64_t widest = 4;
  for (size_t i = 0; i < instructions.size(); ++i) {
    const sdk::Instruction& instruction = instructions[i];
    if (readers[i] < 0) {
      continue;
    }
    if (instruction.opcode == TENON_IR_CONSTANT) {
      places[i] = add_constant(instruction);
      continue;
    }
    Step step{.instruction = instruction,
              .source = sdk::opcode_info(instruction.opcode).signature == sdk::Signature::Source,
              .result = readers[i] == std::ssize(instructions),
              .target = std::find(taken.begin(), taken.end(), false) - taken.begin()};
    taken.resize(std::max<size_t>(taken.size(), step.target + 1));
    taken[step.target] = true;
    places[i] = {false, step.target};
    widest = std::max(widest, lane_bytes(instruction.type));
    for (size_t number = 0; number < step.operands.size(); ++number) {
      // An unused operand repeats the first, so that an operator may load all three.
      const int32_t operand = instruction.operands[instruction.operands[number] < 0 ? 0 : number];
      step.operands[number] = places[operand < 0 ? i : operand];
      if (operand >= 0 && readers[operand] == static_cast<int32_t>(i) &&
          !places[operand].constant) {
        taken[places[operand].number] = false;
      }
    }
    if (!step.source) {
      step.operand_type = instructions[instruction.operands[0]].type;
      const TenonType result = instruction.opcode == TENON_IR_NARROW
                                   ? static_cast<TenonType>(instruction.immediate)
                                   : instruction.type;
      const Operator special =
          pairs[i] != nullptr
              ? pairs[i]
              : wide_operator(instruction.opcode, instruction.type, step.operand_type);
      step.vector_form = special != nullptr ? special
                                            : tier.elements.find_operator(
                                                  instruction.opcode, result, step.operand_type);
    }
    steps_.push_back(step);
  }
  for (const int32_t result : expression.results) {
    results_.push_back(places[result]);
  }
  const int64_t registers = std::max<int64_t>(std::ssize(taken), 1);
  if (registers > kMostRegisters) {
    sdk::decline("the expression needs ", registers, " values at once, and the limit is ",
                 kMostRegisters);
  }
  tile_ = std::min(kTile, kRegisterFileBytes / (registers * widest) / kPanel * kPanel);
  register_bytes_ = tile_ * widest;
}

Program::Place Program::add_constant(const sdk::Instruction& instruction) {
  const Place place{true, std::ssize(constants_)};
  constants_.resize(place.number + kTile * lane_bytes(instruction.type) / 8);
  for (int64_t i = 0; i < kTile; ++i) {
    set_lane(instruction.type, &constants_[place.number], i, {instruction.immediate});
  }
  return place;
}

void Program::run_elements(const Step& step, void* target,
                           const std::array<const void*, 3>& operands, int64_t count) const {
  const sdk::Instruction& instruction = step.instruction;
  if (instruction.opcode == TENON_IR_NARROW) {
    alignas(64) std::byte stored[kTile * 8];
    const auto type = static_cast<TenonType>(instruction.immediate);
    tier_.elements.narrow(type, operands[0], count, stored);
    tier_.elements.widen(type, stored, count, target);
    return;
  }
  const TenonType others =
      instruction.opcode == TENON_IR_SELECT ? instruction.type : step.operand_type;
  for (int64_t i = 0; i < count; ++i) {
    set_lane(instruction.type, target, i,
             sdk::compute(instruction, step.operand_type, lane(step.operand_type, operands[0], i),
                          lane(others, operands[1], i), lane(others, operands[2], i)));
  }
}

void Program::run(int64_t count, Fetch fetch, Deliver deliver, void* home) const {
  alignas(64) std::byte file[kRegisterFileBytes];
  const void* registers[kMostRegisters];
  const auto find = [&](Place place) -> const void* {
    return place.constant ? &constants_[place.number] : registers[place.number];
  };
  for (const Step& step : steps_) {
    const bool ends = home != nullptr && &step == &steps_.back() && step.vector_form != nullptr;
    void* target = ends ? home : file + step.target * register_bytes_;
    registers[step.target] = target;
    const std::array operands{find(step.operands[0]), find(step.operands[1]),
                              find(step.operands[2])};
    if (step.source) {
      const void* fetched = fetch(step.instruction, operands[0], target);
      if (step.result && fetched != target) {
        // Delivering a result may overwrite the memory that this was fetched from.
        std::memcpy(target, fetched, count * lane_bytes(step.instruction.type));
      } else {
        registers[step.target] = fetched;
      }
    } else if (step.vector_form != nullptr) {
      step.vector_form(target, operands[0], operands[1], operands[2], count);
    } else {
      run_elements(step, target, operands, count);
    }
  }
  for (size_t i = 0; i < results_.size(); ++i) {
    deliver(i, find(results_[i]));
  }
}

}  // namespace tenon::cpu
