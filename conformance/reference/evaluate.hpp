// The reference: what a request gives, in float64.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "reference/blocks.hpp"

namespace tenon::reference {

/// The elements of a value, row by row.
struct Array {
  std::vector<int64_t> shape;
  std::vector<Number> elements;
};

/// What a PROGRAM does to the values of its request. A case states it, apart from the program.
using Meaning = std::function<void(std::vector<Array>&)>;

/// The offset of each element of a value, row by row.
std::vector<int64_t> offsets_of(const TenonValue& value, std::span<const int64_t> symbols);

/// Returns every value of the request, from its operands in `memory`. A QUANTIZE node has exact
/// bytes instead, which it writes to `memory`. `correlated` is as for Sum.
std::vector<Array> evaluate(const TenonRequest& request, std::span<const Memory> memory,
                            std::span<const int64_t> symbols, bool correlated,
                            const Meaning& program);

}  // namespace tenon::reference
