// Which weights are packed, into which layout of kernels/packed.cu, and by which kernel.
#pragma once

#include "plan/target.hpp"

namespace tenon::cuda {

constexpr int kStripRows = 8;
constexpr int kStepDepth = 64;

/// The host's copy of a format's constants.
struct PackedFormat {
  uint64_t layout;
  std::string_view name;
  std::string_view file;
  int unit_steps;
  int unit_bytes;
  int chunk_steps;

  int chunk_bytes() const { return chunk_steps / unit_steps * unit_bytes; }
};

/// The format of a value that is packed.
const PackedFormat& format_of(const Value& value);
/// Adds that format to a kernel, and returns its name there.
std::string include_format(Source& source, const Value& value);
Layout choose_layout(std::span<const Use> uses);
int64_t packed_bytes(const Value& value);

/// The bytes that one row has in each part of the plain layout.
struct PlainRowBytes {
  int64_t data = 0;
  int64_t scales = 0;
};

PlainRowBytes plain_row_bytes(const Value& value);

/// The kernel that packs a slice of rows. Operand 0 is that slice in the plain layout, and operand
/// 1 the whole target. Symbol 0 is the slice's first row, a multiple of kStripRows, and 1 its rows.
Dispatch pack_dispatch(const Value& value, const Target& target);

}  // namespace tenon::cuda
