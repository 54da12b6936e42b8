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
/// A file that is there stays whole if writing fails.
void write_npy(const std::filesystem::path& path, TenonType type, const Shape& shape,
               std::span<const std::byte> bytes);

}  // namespace tenon::host
