// Which weights are packed, into the layout of kernels/packed.cu, and by which kernel.
#pragma once

#include "plan/target.hpp"
#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::cuda {

constexpr int kStripRows = 8;
constexpr int kStepDepth = 64;

/// A format in the layout of kernels/packed.cu.
struct PackedFormat {
  /// Empty unless the value's scheme and shape suit that layout.
  static std::optional<PackedFormat> of(const Value& value);

  int chunk_steps() const { return std::max(unit_steps, format.codes.bits() == 8 ? 2 : 4); }
  int chunk_bytes() const { return chunk_steps() / unit_steps * unit_bytes; }
  int64_t strip_bytes(int64_t depth) const { return depth / kStepDepth / unit_steps * unit_bytes; }

  Format format;
  uint64_t layout = 0;
  std::string name;  // of its description in a kernel
  bool has_row_scale = false;
  int unit_steps = 0;
  int unit_bytes = 0;
};

inline bool is_packed(const Value& value) {
  return value.layout != 0 && value.layout != kSplitLayout;
}

/// Experts [e, n, k] are packed as one matrix of e * n rows.
inline int64_t packed_rows(const Value& value) {
  return value.size(-2).factor * (value.rank() == 3 ? value.size(0).factor : 1);
}

/// The format of a value that is packed.
PackedFormat format_of(const Value& value);
/// Adds that format's description to a kernel, and returns its name there.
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
