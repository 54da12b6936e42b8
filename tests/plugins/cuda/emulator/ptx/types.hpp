// PTX's types and state spaces.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tenon::emulator {

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kParameter };

struct Type {
  enum Kind : uint8_t {
    kPredicate,
    kUnsigned,
    kSigned,
    kF64,
    kF32,
    kTf32,
    kF16,
    kBf16,
    kE4m3,
    kE5m2
  };

  /// From a name without its dot. Untyped bits, such as `b32`, count as unsigned.
  static std::optional<Type> named(std::string_view name);

  bool is_float() const { return kind >= kF64; }
  bool is_signed() const { return kind == kSigned; }
  int bytes() const { return bits * count / 8; }
  uint64_t mask() const { return ~uint64_t{0} >> (64 - bits); }

  /// Widens the low bits of a register to 64, with their sign if the type has one.
  uint64_t extend(uint64_t value) const {
    const uint64_t sign = is_signed() ? uint64_t{1} << (bits - 1) : 0;
    return ((value & mask()) ^ sign) - sign;
  }

  Kind kind = kUnsigned;
  uint8_t bits = 32;  // of one element
  uint8_t count = 1;  // 2 for a pair such as `f16x2`
};

}  // namespace tenon::emulator
