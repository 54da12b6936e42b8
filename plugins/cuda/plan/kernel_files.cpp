// The text of kernels/, embedded at build time.
#include <algorithm>

#include "plan/source.hpp"

namespace tenon::cuda {
namespace {

struct KernelFile {
  std::string_view name;
  std::string_view text;
};

constexpr std::array kKernelFiles{
#include "kernel_files.inc"
};

}  // namespace

std::string_view kernel_file(std::string_view name) {
  const auto* found = std::ranges::find(kKernelFiles, name, &KernelFile::name);
  if (found == kKernelFiles.end()) {
    fail(TENON_INTERNAL, "there is no kernel file ", name);
  }
  return found->text;
}

}  // namespace tenon::cuda
