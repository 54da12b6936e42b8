// Runs expressions on the host, one element at a time: plain, and not fast.
#pragma once

#include "tenon/sdk/expression.hpp"

namespace tenon::sdk {

/// What the source instructions of an expression read.
struct Sources {
  std::span<const Scalar> inputs{};
  std::span<const int64_t> coordinates{};
  std::span<const int64_t> symbols{};
  const std::byte* block = nullptr;
};

/// The result of an instruction that is no source. `operand_type` is that of a.
Scalar compute(const Instruction& instruction, TenonType operand_type, Scalar a, Scalar b,
               Scalar c);

/// Leaves the result of instruction i in `values[i]`.
void evaluate(const Expression& expression, const Sources& sources, std::span<Scalar> values);

}  // namespace tenon::sdk
