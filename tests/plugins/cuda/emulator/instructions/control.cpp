// Branches and calls, and the instructions that only order or speed up what others do.
#include <cstring>

#include "instructions/lanewise.hpp"

namespace tenon::emulator {
namespace {

/// Stands in place of the return address of a function that is not running. Local memory starts so.
constexpr uint32_t kNotCalled = UINT32_MAX;

void branch(Warp& warp, const Instruction& instruction) {
  warp.jump(warp.active, warp.uniform(instruction.operands[0]));
}

void end_threads(Warp& warp, const Instruction& /*instruction*/) { warp.end(warp.active); }

void trap(Warp& /*warp*/, const Instruction& /*instruction*/) {
  fail(CUDA_ERROR_LAUNCH_FAILED, "a thread trapped");
}

void copy_variables(Warp& warp, int lane, const std::vector<Symbol>& targets,
                    const std::vector<Symbol>& sources) {
  if (targets.size() != sources.size()) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a call must pass each value in a .param variable");
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    const uint32_t bytes = targets[i].bytes;
    std::memcpy(warp.at(Space::kLocal, targets[i].offset, bytes, 1, lane),
                warp.at(Space::kLocal, sources[i].offset, bytes, 1, lane), bytes);
  }
}

uint32_t exchange_call_site(Warp& warp, int lane, const Function& function, uint32_t site) {
  std::byte* place = warp.at(Space::kLocal, function.return_address, sizeof(site), 1, lane);
  uint32_t before = 0;
  std::memcpy(&before, place, sizeof(before));
  std::memcpy(place, &site, sizeof(site));
  return before;
}

void call(Warp& warp, const Instruction& instruction) {
  const Function& callee = *instruction.function;
  if (!callee.is_defined) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the module does not define the function that it calls");
  }
  for_lanes(warp.active, [&](int lane) {
    copy_variables(warp, lane, callee.parameters, instruction.operands.back().variables);
    if (exchange_call_site(warp, lane, callee, warp.counter) != kNotCalled) {
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the emulator runs no recursive calls");
    }
  });
  warp.jump(warp.active, callee.first_statement);
}

void return_to_caller(Warp& warp, const Instruction& instruction) {
  const Function& callee = *instruction.function;
  for_lanes(warp.active, [&](int lane) {
    const uint32_t site = exchange_call_site(warp, lane, callee, kNotCalled);
    const Instruction& caller = warp.cluster.launch.code->instructions.at(site);
    copy_variables(warp, lane, caller.operands.front().variables, callee.results);
    warp.jump(lane_bit(lane), site + 1);
  });
}

}  // namespace

Handler decode_control(Opcode& opcode) {
  if (opcode.is({"bra", "call", "ret"})) {
    opcode.take("uni");
    if (opcode.is("ret")) {
      return opcode.instruction.function->is_kernel ? end_threads : return_to_caller;
    }
    return opcode.is("bra") ? branch : call;
  }
  if (opcode.is("exit")) {
    return end_threads;
  }
  if (opcode.is("trap")) {
    return trap;
  }
  // Every access takes effect at once, and a kernel starts only after the one before it has ended.
  if (opcode.is({"fence", "membar", "griddepcontrol", "prefetch", "prefetchu", "createpolicy",
                 "setmaxnreg", "nanosleep"})) {
    while (!opcode.take_prefixed("").empty()) {
    }
    return do_nothing;
  }
  return nullptr;
}

}  // namespace tenon::emulator
