// A dispatch as GLSL: its complete source, and the values that specialize it.
#pragma once

#include "plan/target.hpp"

namespace tenon::vulkan {

/// A dispatch may be cut into several. So the push constants start with the number of a part's
/// first workgroup, and a zero. The arguments follow from this offset on, or else fill a uniform
/// buffer. The addresses come first, and then the numbers.
constexpr uint32_t kArgumentOffset = 8;
constexpr uint32_t kMostArgumentBytes = 4096;

struct Shader {
  /// Declines a dispatch with too many arguments.
  Shader(const gpu::Dispatch& dispatch, const Target& target);

  std::string whole_source() const { return text("#version 460\n", defaults, source); }

  std::string name;
  /// It is the same for all values of the constants, and so one module serves them all.
  std::string source;
  /// GLSL wants a sensible default for each constant. A pipeline overrides them all.
  std::string defaults;
  /// By their numbers. The first is the number of invocations in a workgroup.
  std::vector<uint32_t> constants;
};

}  // namespace tenon::vulkan
