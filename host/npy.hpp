// NumPy's .npy files.
#pragma once

#include <filesystem>

#include "tenon/tensor.hpp"

namespace tenon::host {

/// Dense, row-major and in the machine's byte order.
struct Array {
  TenonType type = TENON_TYPE_NONE;
  Shape shape;
  std::vector<std::byte> bytes;
};

/// NumPy has no bf16 or FP8, and saves them as raw elements: those are taken as `expected`.
Array read_npy(const std::filesystem::path& path, TenonType expected);
/// All that stands before the elements in a file.
std::string npy_header(TenonType type, const Shape& shape);

}  // namespace tenon::host
