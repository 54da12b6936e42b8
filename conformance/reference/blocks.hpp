// Quantized blocks, read from each format's definition and never through a request's decoder.
#pragma once

#include <span>
#include <vector>

#include "reference/number.hpp"

namespace tenon::reference {

/// A tensor in host memory. Each pointer is to what belongs to element 0.
struct Memory {
  uint8_t* data = nullptr;
  uint8_t* scales = nullptr;
  uint8_t* tensor_scale = nullptr;
};

/// The f32 value at an element offset.
double decode(const TenonScheme& scheme, const Memory& memory, int64_t offset);

/// Writes dense rows of `length` values, by the rule in abi/scheme.h.
void quantize(const TenonScheme& scheme, std::span<const Number> values, int64_t length,
              const Memory& memory);

}  // namespace tenon::reference
