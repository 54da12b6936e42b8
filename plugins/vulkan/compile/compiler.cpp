#include "compile/compiler.hpp"

#include <sys/stat.h>

#include <cstring>

#include "tenon/sdk/error.hpp"

// Looks a function up, with the type that shaderc.h gives it.
#define TENON_SHADERC(name) library_.require<decltype(shaderc_##name)>("shaderc_" #name)

namespace tenon::vulkan {
namespace {

// Numbers of the SPIR-V specification.
constexpr size_t kHeaderWords = 5;
constexpr uint32_t kOpEntryPoint = 15;
constexpr uint32_t kOpExecutionMode = 16;
constexpr uint32_t kOpCapability = 17;

struct Control {
  uint32_t capability;
  uint32_t mode;
};
constexpr Control kDenormPreserve{4464, 4459};
constexpr Control kSignedZeroInfNanPreserve{4466, 4461};
constexpr Control kRoundingModeRte{4467, 4462};

void add_control(Spirv& module, uint32_t bits, Control control) {
  size_t entry = kHeaderWords;
  while ((module.at(entry) & 0xffff) != kOpEntryPoint) {
    entry += module[entry] >> 16;
  }
  const uint32_t function = module.at(entry + 2);
  const auto after_entry = static_cast<ptrdiff_t>(entry + (module[entry] >> 16));
  module.insert(module.begin() + after_entry,
                {4U << 16 | kOpExecutionMode, function, control.mode, bits});
  module.insert(module.begin() + kHeaderWords, {2U << 16 | kOpCapability, control.capability});
}

/// The size and time of its file, which stand in for a version.
std::string identity_of(const sdk::Library& library) {
  struct stat file{};
  stat(library.file().c_str(), &file);
  return sdk::text(file.st_size, " ", file.st_mtime);
}

}  // namespace

Compiler::Compiler()
    : library_(open_library({"libshaderc.so.1", "libshaderc_shared.so.1", "libshaderc_shared.so"},
                            "install shaderc (libshaderc1), which compiles the plugin's kernels")),
      identity_(identity_of(library_)),
      compiler_(TENON_SHADERC(compiler_initialize)(), TENON_SHADERC(compiler_release)) {
  if (!compiler_) {
    sdk::fail(TENON_UNAVAILABLE, "shaderc does not start");
  }
}

Spirv Compiler::compile(const std::string& name, const std::string& source) const {
  // The optimizer stays off: every driver has its own, and it would take most of the time.
  const std::unique_ptr<shaderc_compile_options, decltype(&shaderc_compile_options_release)>
      options(TENON_SHADERC(compile_options_initialize)(), TENON_SHADERC(compile_options_release));
  if (!options) {
    sdk::fail(TENON_OUT_OF_MEMORY, "shaderc has no memory to compile ", name);
  }
  TENON_SHADERC(compile_options_set_target_env)
  (options.get(), shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_2);
  const std::unique_ptr<shaderc_compilation_result, decltype(&shaderc_result_release)> result(
      TENON_SHADERC(compile_into_spv)(compiler_.get(), source.data(), source.size(),
                                      shaderc_compute_shader, name.c_str(), "main", options.get()),
      TENON_SHADERC(result_release));
  if (!result) {
    sdk::fail(TENON_OUT_OF_MEMORY, "shaderc has no memory to compile ", name);
  }
  if (TENON_SHADERC(result_get_compilation_status)(result.get()) !=
      shaderc_compilation_status_success) {
    sdk::fail(TENON_COMPILE_FAILED, "compiling ", name, ":\n",
              TENON_SHADERC(result_get_error_message)(result.get()));
  }
  Spirv module(TENON_SHADERC(result_get_length)(result.get()) / sizeof(uint32_t));
  std::memcpy(module.data(), TENON_SHADERC(result_get_bytes)(result.get()),
              module.size() * sizeof(uint32_t));
  return module;
}

bool Compiler::knows(std::string_view extension) const {
  try {
    compile("probe",
            sdk::text("#version 460\n#extension ", extension, " : require\nvoid main() {}\n"));
    return true;
  } catch (const sdk::Error& error) {
    if (error.status() != TENON_COMPILE_FAILED) {
      throw;  // it is no answer, and must not be cached as one
    }
    return false;
  }
}

/// A module opens with its capabilities, each of two words.
bool declares(const Spirv& module, Capability capability) {
  for (size_t at = kHeaderWords; at + 1 < module.size() && (module[at] & 0xffff) == kOpCapability;
       at += 2) {
    if (module[at + 1] == static_cast<uint32_t>(capability)) {
      return true;
    }
  }
  return false;
}

void ask_for(Spirv& module, uint32_t bits, FloatControls controls) {
  if (controls.keeps_subnormals) {
    add_control(module, bits, kDenormPreserve);
  }
  if (controls.keeps_special_values) {
    add_control(module, bits, kSignedZeroInfNanPreserve);
  }
  if (controls.rounds_to_even) {
    add_control(module, bits, kRoundingModeRte);
  }
}

}  // namespace tenon::vulkan
