// Stands in for NVRTC. It has the real one, TENON_REAL_NVRTC, compile for `compute_90a` in place of
// `sm_90a`, for example, and hands out the PTX as the cubin.
#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define TENON_REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(real_nvrtc(), #name))

namespace {

void* open_real_nvrtc() {
  const std::string path = TENON_REAL_NVRTC;
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    std::fprintf(stderr, "CUDA emulator: NVRTC did not load: %s\n", dlerror());
    std::abort();
  }
  // NVRTC opens its other half by name alone, which finds a library that is already loaded.
  int major = 0;
  int minor = 0;
  reinterpret_cast<decltype(&nvrtcVersion)>(dlsym(library, "nvrtcVersion"))(&major, &minor);
  const std::string builtins = path.substr(0, path.rfind('/')) + "/libnvrtc-builtins.so." +
                               std::to_string(major) + "." + std::to_string(minor);
  dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  return library;
}

void* real_nvrtc() {
  static void* const library = open_real_nvrtc();
  return library;
}

}  // namespace

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  const std::string real = "--gpu-architecture=sm_";
  std::string architecture;
  std::vector<const char*> changed(options, options + count);
  for (const char*& option : changed) {
    if (std::string_view(option).starts_with(real)) {
      architecture = std::string("--gpu-architecture=compute_") + (option + real.size());
      option = architecture.c_str();
    }
  }
  return TENON_REAL(nvrtcCompileProgram)(program, count, changed.data());
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return TENON_REAL(nvrtcGetPTXSize)(program, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  return TENON_REAL(nvrtcGetPTX)(program, image);
}

// The rest is unchanged.

nvrtcResult nvrtcVersion(int* major, int* minor) { return TENON_REAL(nvrtcVersion)(major, minor); }

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  return TENON_REAL(nvrtcGetNumSupportedArchs)(count);
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  return TENON_REAL(nvrtcGetSupportedArchs)(architectures);
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  return TENON_REAL(nvrtcGetErrorString)(result);
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int count, const char* const* headers,
                               const char* const* header_names) {
  return TENON_REAL(nvrtcCreateProgram)(program, source, name, count, headers, header_names);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  return TENON_REAL(nvrtcDestroyProgram)(program);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return TENON_REAL(nvrtcGetProgramLogSize)(program, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return TENON_REAL(nvrtcGetProgramLog)(program, log);
}
