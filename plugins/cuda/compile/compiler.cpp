#include "compile/compiler.hpp"

#include <algorithm>
#include <cstdlib>

// Looks a function up, with the type that nvrtc.h gives it.
#define TENON_NVRTC(name) library_.require<decltype(name)>(#name)

namespace tenon::cuda {
namespace {

constexpr int kOldestMajor = 12;

/// Where NVRTC of that major version may lie. Each ends in a slash; the first is the library path.
std::vector<std::string> nvrtc_folders(int major) {
  std::vector<std::string> folders{""};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment
  if (const char* home = std::getenv("CUDA_HOME"); home != nullptr && *home == '/') {
    folders.insert(folders.end(), {text(home, "/lib64/"), text(home, "/lib/")});
  }
  folders.insert(folders.end(),
                 {"/usr/local/cuda/lib64/", text("/usr/local/cuda-", major, "/lib64/")});
  // The loader puts the plugin's own folder, lib/tenon/plugins, in place of $ORIGIN. In a wheel,
  // NVIDIA's wheels are the package's neighbours.
  const char* wheel = major == kOldestMajor ? "cuda_nvrtc" : "cu13";
  folders.insert(folders.end(),
                 {"$ORIGIN/../nvrtc/", text("$ORIGIN/../../../../nvidia/", wheel, "/lib/")});
  return folders;
}

/// A driver loads no code from a compiler of a later major version than its own.
Library open_nvrtc(int newest_major) {
  for (int major = std::min(newest_major, 13); major >= kOldestMajor; --major) {
    for (const std::string& folder : nvrtc_folders(major)) {
      Library library = open_library(text(folder, "libnvrtc.so.", major));
      if (!library.is_open()) {
        continue;
      }
      // NVRTC opens its other half by name alone, which finds a library that is already loaded.
      int minor = 0;
      library.require<decltype(nvrtcVersion)>("nvrtcVersion")(&major, &minor);
      open_library(text(folder, "libnvrtc-builtins.so.", major, ".", minor));
      return library;
    }
  }
  fail(TENON_UNAVAILABLE, "a driver of CUDA ", newest_major, " needs NVRTC (libnvrtc.so.",
       newest_major > kOldestMajor ? "13 or ." : "",
       "12), which was not found: install the CUDA toolkit of that version and set CUDA_HOME, or, "
       "for the Python package, run `pip install nvidia-cuda-nvrtc-cu12`");
}

}  // namespace

Compiler::Compiler(int newest_major) : library_(open_nvrtc(newest_major)) {
  int major = 0;
  int minor = 0;
  TENON_NVRTC(nvrtcVersion)(&major, &minor);
  version_ = text("NVRTC ", major, ".", minor);
  version_number_ = major * 100 + minor;
  int count = 0;
  TENON_NVRTC(nvrtcGetNumSupportedArchs)(&count);
  architectures_.resize(count);
  TENON_NVRTC(nvrtcGetSupportedArchs)(architectures_.data());
}

bool Compiler::knows(const Target& target) const {
  return std::ranges::count(architectures_, target.architecture) > 0;
}

std::vector<std::string> Compiler::options(const Target& target) const {
  const std::string architecture =
      knows(target) ? text("sm_", target.architecture, target.tier == kHopper ? "a" : "")
                    : text("compute_", target.tier);
  std::vector<std::string> all{"--gpu-architecture=" + architecture, "--std=c++17",
                               "--device-as-default-execution-space", "--ptxas-options=-v",
                               "--diag-suppress=177,550"};  // what a schedule leaves unused
  if (version_number_ >= 1204) {
    all.emplace_back("--minimal");
  }
  if (version_number_ >= 1209) {
    all.emplace_back("--no-cache");  // the host has the cache
  }
  return all;
}

std::string Compiler::key(const Dispatch& dispatch, const Target& target) const {
  std::string joined = version_;
  for (const std::string& option : options(target)) {
    joined += " " + option;
  }
  return text(joined, "\n", whole_source(dispatch));
}

Compiled Compiler::compile(const Dispatch& dispatch, const Target& target) const {
  nvrtcProgram program = nullptr;
  Compiled compiled;
  const auto check = [&](nvrtcResult result) {
    if (result != NVRTC_SUCCESS) {
      fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? TENON_OUT_OF_MEMORY : TENON_COMPILE_FAILED,
           "compiling ", dispatch.name, ": ", TENON_NVRTC(nvrtcGetErrorString)(result), "\n",
           compiled.log.c_str());
    }
  };
  const auto fetch = [&](auto* get_size, auto* get) {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  };
  const std::string source = whole_source(dispatch);
  if (getenv("K_DUMP")) if (FILE* f = fopen(text(getenv("K_DUMP"), "/", dispatch.name, "_", std::hash<std::string>()(source) % 10000, ".cu").c_str(), "w")) { fputs(source.c_str(), f); fclose(f); }
  check(TENON_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), dispatch.name.c_str(), 0, nullptr,
                                        nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, TENON_NVRTC(nvrtcDestroyProgram));

  const std::vector<std::string> chosen = options(target);
  std::vector<const char*> pointers(chosen.size());
  std::ranges::transform(chosen, pointers.begin(),
                         [](const std::string& each) { return each.c_str(); });
  const nvrtcResult result =
      TENON_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(pointers.size()), pointers.data());
  compiled.log = fetch(TENON_NVRTC(nvrtcGetProgramLogSize), TENON_NVRTC(nvrtcGetProgramLog));
  check(result);
  compiled.image = knows(target) ? fetch(TENON_NVRTC(nvrtcGetCUBINSize), TENON_NVRTC(nvrtcGetCUBIN))
                                 : fetch(TENON_NVRTC(nvrtcGetPTXSize), TENON_NVRTC(nvrtcGetPTX));
  return compiled;
}

}  // namespace tenon::cuda
