// What a GPU's architecture gives kernels.
#pragma once

#include <cstdint>
#include <string_view>

namespace tenon::hip {

/// The instruction for four products of bytes.
enum class Dot : uint8_t { None, Signed, MixedSigns };
enum class Matrices : uint8_t { None, Mfma, Wmma };

struct Tier {
  Dot dot = Dot::None;
  Matrices matrices = Matrices::None;
  /// Its packed products of f16 keep subnormals. CDNA 2 takes them as zero.
  bool multiplies_f16 = false;
  /// Its matrix instructions take 16 terms of bf16.
  bool multiplies_bf16 = false;
  bool nvidia = false;

  /// For a name such as "gfx942:sramecc+:xnack-". One that is not known gets the plain tier.
  static Tier of(std::string_view architecture);
  /// Without what lies above the tier that `highest` names. Rejects any other text.
  Tier limited_to(std::string_view highest) const;
  /// "plain", "dot" or "matrix".
  std::string_view name() const;
};

}  // namespace tenon::hip
