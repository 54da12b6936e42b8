// One warp's matrix product, in the register layout that `mma` and `wgmma` share. Lane 4g + t holds
// the t-th quarter of rows g and g + 8 of each piece of a matrix.
#pragma once

#include "instructions/float_formats.hpp"
#include "machine/warp.hpp"

namespace tenon::emulator {

/// Reads the elements of a type as floats. Sums of 32 products of bytes are exact in them.
class ElementReader {
 public:
  explicit ElementReader(Type type)
      : type_(type), values_(type.kind >= Type::kF16 ? values_of(type.kind) : nullptr) {}

  float operator()(uint64_t bits) const {
    if (values_ != nullptr) {
      return values_[bits & type_.mask()];
    }
    return type_.is_float() ? static_cast<float>(widen(bits, type_))
                            : static_cast<float>(static_cast<int32_t>(type_.extend(bits)));
  }

 private:
  Type type_;
  const float* values_;
};

struct WarpProduct {
  static constexpr int kMostRows = 16;
  static constexpr int kMostColumns = 256;
  static constexpr int kMostDepth = 32;

  /// Fills `left` or `right` from registers. The shape is set first.
  void read_left(const Warp& warp, const Operand& registers, Type type);
  void read_right(const Warp& warp, const Operand& registers, Type type);
  /// target = sign * left * right + addend, which may be null.
  void accumulate(Warp& warp, const Operand& target, const Operand* addend, Type type,
                  float sign = 1) const;

  int rows;
  int columns;
  int depth;
  std::array<std::array<float, kMostDepth>, kMostRows> left;
  /// In panels of 8 columns.
  std::array<std::array<std::array<float, 8>, kMostDepth>, kMostColumns / 8> right;
};

/// Throws unless all 32 lanes run the instruction.
void require_whole_warp(const Warp& warp);

}  // namespace tenon::emulator
