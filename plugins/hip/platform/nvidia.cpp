// HIP on its NVIDIA platform, where each function is an inline call of CUDA. It lets the host code
// and the plain tier be tested on an NVIDIA GPU.
#include "platform/api.hpp"

namespace tenon::hip {
namespace {

sdk::Library open_nvrtc() {
  sdk::Library library = open_library(
      library_paths({"libnvrtc.so.13", "libnvrtc.so.12"}, "CUDA_HOME", "/usr/local/cuda"), "NVRTC",
      "install the CUDA toolkit, and set CUDA_HOME");
  // NVRTC asks the loader for its builtins by name alone, so they are loaded from beside it first.
  std::array<int, 2> version{};
  library.require<nvrtcResult(int*, int*)>("nvrtcVersion")(&version[0], &version[1]);
  const std::string builtins = sdk::text(library.path().substr(0, library.path().rfind('/') + 1),
                                         "libnvrtc-builtins.so.", version[0], ".", version[1]);
  const sdk::Library preloaded({builtins});
  return library;
}

}  // namespace

void* nvidia_function(const char* name) {
  static const sdk::Library driver =
      open_library({"libcuda.so.1"}, "NVIDIA's driver",
                   "this build of the HIP plugin needs version 580 or later");
  static const sdk::Library compiler = open_nvrtc();
  return (std::string_view(name).starts_with("nvrtc") ? compiler : driver).require<void>(name);
}

Api::Api(const sdk::Host& /*host*/)
    : advice("check that nvidia-smi shows a GPU, and a driver of version 580 or later") {
#define TENON_HIP_TAKE(name, ...) name = &::name;
  TENON_HIP_FUNCTIONS(TENON_HIP_TAKE)
  TENON_HIPRTC_FUNCTIONS(TENON_HIP_TAKE)
#undef TENON_HIP_TAKE
  std::array<int, 2> compiler{};
  hiprtcVersion(&compiler[0], &compiler[1]);
  version = sdk::text("HIP ", HIP_VERSION_MAJOR, ".", HIP_VERSION_MINOR,
                      " on its NVIDIA platform, NVRTC ", compiler[0], ".", compiler[1]);
}

/// hipRTC gives PTX here, which the driver compiles for any later GPU.
std::string Api::architecture(int /*device*/) const { return "compute_75"; }

std::vector<std::string> Api::compiler_options(const std::string& architecture) {
  return {"--gpu-architecture=" + architecture,
          "--std=c++17",
          "--device-as-default-execution-space",
          "--disable-warnings",
          "--minimal",
          "--no-cache"};
}

}  // namespace tenon::hip
