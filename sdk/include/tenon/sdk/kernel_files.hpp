// The text of a plugin's kernel files, which tenon_embed_kernels() lists in "kernel_files.inc":
//
//   constexpr KernelFile kKernelFiles[]{
//   #include "kernel_files.inc"
//   };
#pragma once

#include <span>
#include <string_view>

#include "tenon/sdk/error.hpp"

namespace tenon::sdk {

struct KernelFile {
  std::string_view name;
  std::string_view text;
};

inline std::string_view find_kernel_file(std::span<const KernelFile> files, std::string_view name) {
  for (const KernelFile& file : files) {
    if (file.name == name) {
      return file.text;
    }
  }
  fail(TENON_INTERNAL, "there is no kernel file ", name);
}

}  // namespace tenon::sdk
