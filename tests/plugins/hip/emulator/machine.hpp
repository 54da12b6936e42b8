// What a kernel that was compiled for the host shares with the emulator. It includes nothing, so
// that kernels compile quickly.
#pragma once

namespace tenon::emulator {

/// The instructions in which a plane's lanes take part together.
enum class Instruction {
  Meet,
  Ballot,
  Permute,
  DataParallelMove,
  MfmaF32,
  MfmaF16,
  MfmaBf16,
  MfmaI8By16,
  MfmaI8By32,
  WmmaF16,
  WmmaBf16,
  WmmaI8
};

/// One lane's operands, as 32-bit registers. The result is left in `c`.
struct Registers {
  Instruction instruction;
  unsigned a[8];
  unsigned b[8];
  unsigned c[8];
};

struct Coordinates {
  unsigned x;
  unsigned y;
};

/// A kernel's library exports one, by the name `tenon_emulated`.
struct Machine {
  void (*run)(const void* arguments);
  unsigned argument_bytes;
  unsigned units;
  char* lds;
  char* lds_end;

  // The emulator sets these.
  Coordinates unit;
  Coordinates cube;
  void (*barrier)();
  void (*execute)(Registers& registers);
};

}  // namespace tenon::emulator
