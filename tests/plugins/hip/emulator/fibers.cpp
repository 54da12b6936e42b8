// A cube's units as fibers. Each plane runs all the way to a barrier before the next one starts,
// and cubes take their planes in both orders, so a missing barrier gives a wrong result. LDS starts
// as NaN. One grid runs at a time.
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdint>

#include "gpu.hpp"

namespace tenon::emulator {
namespace {

constexpr size_t kStackBytes = 256 << 10;

enum class State : uint8_t { Ready, AtInstruction, AtBarrier, Done };

struct Fiber {
  std::jmp_buf place;
  bool started;
  State state;
  Registers* registers;
};

struct Cube {
  std::array<Fiber, 1024> fibers;
  std::jmp_buf scheduler;
  Machine* machine;
  const void* arguments;
} running;

// Unlike swapcontext, these jumps make no system call.
void yield(State state) {
  Fiber& fiber = running.fibers[running.machine->unit.x];
  fiber.state = state;
  if (_setjmp(fiber.place) == 0) {
    _longjmp(running.scheduler, 1);
  }
}

void run_units() {
  while (true) {
    running.machine->run(running.arguments);
    yield(State::Done);
  }
}

void resume(unsigned unit) {
  running.machine->unit.x = unit;
  if (_setjmp(running.scheduler) != 0) {
    return;
  }
  Fiber& fiber = running.fibers[running.machine->unit.x];
  if (fiber.started) {
    _longjmp(fiber.place, 1);
  }
  fiber.started = true;
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0),
                    0, kStackBytes};
  makecontext(&start, run_units, 0);
  setcontext(&start);
}

/// Runs a plane until its lanes are all done or at a barrier.
bool run_plane(unsigned first, unsigned count) {
  const std::span<Fiber> lanes = std::span(running.fibers).subspan(first, count);
  std::array<Registers*, 64> registers{};
  while (lanes[0].state != State::Done) {
    for (unsigned lane = 0; lane < count; ++lane) {
      resume(first + lane);
      registers[lane] = lanes[lane].registers;
      if (lanes[lane].state != lanes[0].state ||
          (lanes[0].state == State::AtInstruction &&
           registers[lane]->instruction != registers[0]->instruction)) {
        return false;
      }
    }
    if (lanes[0].state != State::AtInstruction) {
      break;
    }
    if (!execute(std::span(registers).first(count))) {
      return false;
    }
  }
  return true;
}

bool run_cube(const Machine& machine, bool backwards) {
  std::fill(machine.lds, machine.lds_end, '\xff');
  const std::span<Fiber> units = std::span(running.fibers).first(machine.units);
  const unsigned width = std::min(plane_width(), machine.units);
  for (Fiber& unit : units) {
    unit.state = State::Ready;
  }
  while (units[0].state != State::Done) {
    for (unsigned first = 0; first < machine.units; first += width) {
      if (!run_plane(backwards ? machine.units - width - first : first, width)) {
        return false;
      }
    }
    if (std::ranges::count(units, units[0].state, &Fiber::state) != std::ssize(units)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool run_grid(Machine& machine, Coordinates cubes, const void* arguments) {
  static bool backwards = false;
  running.machine = &machine;
  running.arguments = arguments;
  machine.barrier = [] { yield(State::AtBarrier); };
  machine.execute = [](Registers& registers) {
    running.fibers[running.machine->unit.x].registers = &registers;
    yield(State::AtInstruction);
  };
  backwards = !backwards;
  for (machine.cube.y = 0; machine.cube.y < cubes.y; ++machine.cube.y) {
    for (machine.cube.x = 0; machine.cube.x < cubes.x; ++machine.cube.x) {
      if (!run_cube(machine, backwards != (machine.cube.x % 2 == 1))) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace tenon::emulator
