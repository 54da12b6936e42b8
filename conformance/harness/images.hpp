// The bytes of a problem's operands, as they must be before and after a launch.
#pragma once

#include "harness/problem.hpp"
#include "harness/session.hpp"

namespace tenon::conformance {

/// As a float of any type this is NaN. It fills outputs, and the gaps and guards of inputs.
constexpr uint8_t kPoison = 0xff;
constexpr int64_t kGuardBytes = 256;

/// The content of one buffer. It is empty for a part that an operand lacks.
struct Image {
  Bytes bytes;
  int64_t origin = 0;  // where element 0 is

  /// Room for bytes `first` up to `end` around the origin, between guards.
  static Image guarded(int64_t first, int64_t end, int64_t alignment);
};

/// An operand's data, scales and tensor scale.
using Images = std::array<Image, 3>;

/// Any codes but NaN and infinity, under scales of either sign that differ from block to block.
void fill_random_block(const TenonScheme& scheme, const reference::Memory& memory, int64_t number,
                       Random& random);
/// Multiplies the values of a GGUF block whose factors are f16.
void rescale_block(const TenonScheme& scheme, const reference::Memory& memory, int64_t number,
                   double factor);

/// Throws Failure unless each element of a plain operand at `data` is as expected.
void verify_elements(const TenonValue& value, int32_t operand, sdk::SymbolValues symbols,
                     const reference::Array& expected, const uint8_t* data);

/// One launch of a problem.
class Expectation {
 public:
  /// The images have the same sizes for each launch of a problem.
  Expectation(const Problem& problem, size_t launch, uint64_t seed);

  const std::vector<Images>& before() const { return before_; }
  /// Throws Failure, naming the first wrong element or the first stray byte.
  void verify(int32_t operand, std::span<const Bytes> after) const;

 private:
  void verify_and_undo(int32_t operand, Bytes& after) const;

  const Problem& problem_;
  sdk::AbiRequest abi_;
  sdk::SymbolValues symbols_;
  std::vector<Images> before_;
  std::vector<Images> bytes_after_;  // but for the elements of plain outputs
  std::vector<reference::Array> results_;
};

/// The operand whose buffer this one lives in: itself, unless it has an alias.
inline int32_t home_of(const sdk::Request& request, int32_t operand) {
  return request.values[operand].alias == sdk::kNone ? operand : request.values[operand].alias;
}

}  // namespace tenon::conformance
