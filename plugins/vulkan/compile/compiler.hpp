// GLSL to SPIR-V, through shaderc. It needs no driver.
#pragma once

#include <shaderc/shaderc.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "tenon/sdk/driver/library.hpp"

namespace tenon::vulkan {

/// For the Vulkan loader and shaderc. Looks for each of the names on the library path, beside
/// libtenon, and among the install's fallbacks. Without any it throws TENON_UNAVAILABLE, with the
/// `cure`.
inline sdk::Library open_library(std::initializer_list<std::string_view> names,
                                 std::string_view cure) {
  std::vector<std::string> paths;
  for (const char* folder : {"", "$ORIGIN/../", "$ORIGIN/../../", "$ORIGIN/../fallback/"}) {
    for (const std::string_view name : names) {
      paths.push_back(sdk::text(folder, name));
    }
  }
  const sdk::Library found(paths);
  if (!found.is_open()) {
    sdk::fail(TENON_UNAVAILABLE, found.error(), ": ", cure);
  }
  return sdk::Library({found.file()});  // so that later errors name the file
}

/// What a device can be asked to do with floats of one width. GLSL has no words for it.
struct FloatControls {
  bool keeps_subnormals = false;
  bool keeps_special_values = false;  // signed zeros, infinities and NaN
  bool rounds_to_even = false;
};

using Spirv = std::vector<uint32_t>;

/// Thread-safe.
class Compiler {
 public:
  /// Throws TENON_UNAVAILABLE without shaderc.
  Compiler();

  /// Differs between builds of shaderc.
  const std::string& identity() const { return identity_; }
  /// For Vulkan 1.2. Throws TENON_COMPILE_FAILED with the compiler's log.
  Spirv compile(const std::string& name, const std::string& source) const;
  /// Whether it has a GLSL extension. Old builds lack those of the upper tiers.
  bool knows(std::string_view extension) const;

 private:
  sdk::Library library_;
  std::string identity_;
  std::unique_ptr<shaderc_compiler, decltype(&shaderc_compiler_release)> compiler_;
};

/// By their numbers in SPIR-V.
enum class Capability : uint8_t {
  Float16 = 9,
  Float64 = 10,
  Int64Atomics = 12,
  Int16 = 22,
  Int8 = 39,
};

bool declares(const Spirv& module, Capability capability);

/// Adds the execution modes for floats of so many bits.
void ask_for(Spirv& module, uint32_t bits, FloatControls controls);

}  // namespace tenon::vulkan
