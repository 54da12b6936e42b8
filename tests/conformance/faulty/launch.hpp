// Lets a fault tamper with the operands of each launch.
#pragma once

#include <string>
#include <vector>

#include "fault.hpp"

namespace tenon::faulty {

/// A dense f32 tensor.
struct Operand {
  TenonRegion data;
  size_t count;
  size_t row_length;
};

/// One launch of a request of one node.
struct Launch {
  std::string candidate;
  std::vector<int64_t> schedule;
  std::vector<int32_t> input_numbers;
  int32_t output_number = 0;
  std::vector<Operand> operands;
  TenonBinding* binding = nullptr;
  TenonQueue* queue = nullptr;
  std::vector<int64_t> symbols;

  const Operand& input(size_t number) const { return operands[input_numbers[number]]; }
  const Operand& output() const { return operands[output_number]; }
  /// Runs the correct kernel.
  void run() const;
  std::vector<float> read(const Operand& operand) const;
  void write(const Operand& operand, const std::vector<float>& elements) const;
};

/// Has `table` call `replacement` for each launch. It keeps the `prepare` that the table has now.
void replace_launches(TenonPlugin& table, void (*replacement)(const Launch&));

}  // namespace tenon::faulty
