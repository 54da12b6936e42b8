// Runs programs on the host, one instruction of one unit at a time: correct, and not fast.
#pragma once

#include "tenon/sdk/program.hpp"

namespace tenon::sdk {

/// A unit runs until it must meet the others, and then the next one does. So a sync that a program
/// lacks shows as a wrong result. Planes are 32 wide and meet as whole cubes. Atomics and the
/// Device scope hold between cubes on different threads. It has no cooperative matrices, ray
/// queries or language of its own.
class Interpreter {
 public:
  /// An operand's element 0, and the offsets that lie inside it. Others read 0, and take no writes.
  struct Buffer {
    std::byte* origin = nullptr;
    int64_t first = 0;
    int64_t end = 0;
  };

  /// What the cubes of one launch share. `buffers` are the node's inputs, and then its outputs.
  struct Launch {
    std::span<const Buffer> buffers;
    SymbolValues symbols;
  };

  /// The node is verified, and outlives the interpreter.
  Interpreter(const Node& program, CubeSchedule schedule);

  int64_t cubes(SymbolValues symbols) const { return schedule_.cubes(count_.at(symbols)); }
  /// The size of the memory that a running cube needs for itself.
  int64_t workspace_words() const { return shared_words_ + schedule_.cube_size * unit_words_; }
  /// Neither allocates nor throws.
  void run(const Launch& launch, int64_t cube, Scalar* workspace) const;

  /// The features and limits to report for it.
  static void describe(TenonDeviceInfo& device);

 private:
  class Cube;

  std::span<const Instruction> instructions_;
  Dim count_;
  CubeSchedule schedule_;
  /// For a block's start, its ELSE or END; for an END, its start; for an array, its first word.
  std::vector<int64_t> links_;
  int64_t shared_words_ = 0;
  int64_t unit_words_ = 0;
};

}  // namespace tenon::sdk
