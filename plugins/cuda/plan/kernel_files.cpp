// The text of kernels/, embedded at build time.
#include "tenon/sdk/kernel_files.hpp"

#include "plan/source.hpp"

namespace tenon::cuda {
namespace {

constexpr std::array kKernelFiles{
#include "kernel_files.inc"
};

}  // namespace

std::string_view kernel_file(std::string_view name) { return find_kernel_file(kKernelFiles, name); }

}  // namespace tenon::cuda
