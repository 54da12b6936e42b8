// Plane operations through shared memory.
#include <algorithm>

#include "tenon/sdk/program_builder.hpp"

namespace tenon::sdk {
namespace {

constexpr int64_t kLoweredPlaneWidth = 32;

class Lowering {
 public:
  Lowering(const Expression& program, int64_t cube_size)
      : width_(std::min(cube_size, kLoweredPlaneWidth)) {
    if (std::ranges::any_of(program.instructions, is_plane_opcode, &Instruction::opcode)) {
      exchange_ = k_.shared(TENON_TYPE_I32, cube_size);
      for (const TenonType type : {TENON_TYPE_F32, TENON_TYPE_I32, TENON_TYPE_I64}) {
        totals_[type] = k_.local(type);
      }
    }
    for (Instruction instruction : program.instructions) {
      for (int32_t& operand : instruction.operands) {
        operand = operand == kNone ? kNone : moved_[operand];
      }
      moved_.push_back(lower(instruction).index);
    }
  }

  Expression program() const { return k_.program(); }

 private:
  Term lower(Instruction instruction) {
    if (instruction.opcode == TENON_IR_PLANE_WIDTH) {
      return k_.integer(width_);
    }
    if (instruction.opcode == TENON_IR_SYNC && instruction.immediate == TENON_SCOPE_PLANE) {
      instruction.immediate = TENON_SCOPE_CUBE;
    }
    return is_plane_opcode(instruction.opcode) ? across_plane(instruction) : k_.add(instruction);
  }

  Term across_plane(const Instruction& now) {
    const bool real = now.type == TENON_TYPE_F32;
    const Term value{&k_, now.operands[0]};
    // The first sync waits for the readers of the exchange before this one.
    k_.sync(TENON_SCOPE_CUBE);
    exchange_.store(k_.unit(), real ? bitcast(value, TENON_TYPE_I32) : cast(value, TENON_TYPE_I32));
    k_.sync(TENON_SCOPE_CUBE);
    const Term first = k_.unit() & k_.integer(-width_);
    const auto of_lane = [&](Term lane) {
      const Term bits = exchange_[first + lane];
      return real ? bitcast(bits, TENON_TYPE_F32) : cast(bits, now.type);
    };
    if (now.opcode == TENON_IR_PLANE_SHUFFLE) {
      return of_lane(Term{&k_, now.operands[1]} & k_.integer(width_ - 1));
    }
    const Memory total = totals_.at(now.type);
    total.store(0, of_lane(k_.integer(0)));
    k_.loop(k_.integer(1), k_.integer(width_), k_.integer(1), [&](Term lane) {
      const Term so_far = total[0];
      const Term next = of_lane(lane);
      total.store(0, now.opcode == TENON_IR_PLANE_SUM ? so_far + next
                     : now.opcode == TENON_IR_PLANE_MAXIMUM
                         ? maximum(so_far, next)
                         : so_far | next << cast(lane, TENON_TYPE_I64));
    });
    return total[0];
  }

  ProgramBuilder k_;
  int64_t width_;
  Memory exchange_;
  std::map<TenonType, Memory> totals_;
  std::vector<int32_t> moved_;
};

}  // namespace

Expression lower_planes(const Expression& program, int64_t cube_size) {
  return Lowering(program, cube_size).program();
}

}  // namespace tenon::sdk
