// HIP on its own platform: ROCm's libraries, opened late.
#include <algorithm>

#include "platform/api.hpp"

namespace tenon::hip {
namespace {

constexpr int kOldestRocm = 6;
constexpr int kNewestRocm = 7;

/// The runtime has a function for each layout of hipDeviceProp_t. This one fills the headers' own.
constexpr const char* kGetProperties =
    HIP_VERSION_MAJOR < 6 ? "hipGetDevicePropertiesR0000" : "hipGetDevicePropertiesR0600";
static_assert(HIP_VERSION_MAJOR <= kNewestRocm, "later headers may have another hipDeviceProp_t");

sdk::Library open_rocm(const sdk::Host& host, const char* setting, std::string_view sought,
                       const std::vector<std::string>& names) {
  if (const std::optional<std::string> path = host.setting(setting)) {
    sdk::require(path->starts_with('/'), "the setting ", setting, " is \"", *path,
                 "\": give a library's absolute path");
    return open_library({*path}, sought, sdk::text("correct the setting ", setting));
  }
  return open_library(library_paths(names, "ROCM_PATH", "/opt/rocm"), sought,
                      "install ROCm 6 or 7, and set ROCM_PATH if it is not in /opt/rocm");
}

}  // namespace

// The cast checks each signature against HIP's headers.
#define TENON_HIP_FIND(name, ...)                                  \
  static_assert(sizeof(static_cast<decltype(name)>(&::name)) > 0); \
  name = library.require<__VA_ARGS__>(#name);

Api::Api(const sdk::Host& host)
    : advice(
          "check that rocminfo shows a GPU, that this user may open /dev/kfd, and that "
          "HIP_VISIBLE_DEVICES does not hide it") {
  sdk::Library library = open_rocm(host, "runtime", "the HIP runtime of ROCm 6 or 7",
                                   {"libamdhip64.so.7", "libamdhip64.so.6"});
  int number = 0;
  static_cast<void>(library.require<hipError_t(int*)>("hipRuntimeGetVersion")(&number));
  const int major = number / 10'000'000;
  version = sdk::text("HIP ", major, ".", number / 100'000 % 100, ".", number % 100'000);
  const auto count_gpus = library.require<hipError_t(int*)>("hipGetDeviceCount");
  try {
    if (major < kOldestRocm || major > kNewestRocm) {
      sdk::fail(TENON_UNAVAILABLE, library.path(), " is ", version,
                ", which the plugin does not know: install ROCm 6 or 7");
    }
    TENON_HIP_FUNCTIONS(TENON_HIP_FIND)
    get_properties_ = library.require<hipError_t(hipDeviceProp_t*, int)>(kGetProperties);

    const std::string name = sdk::text("libhiprtc.so.", major);
    const std::string beside = library.path().substr(0, library.path().rfind('/') + 1) + name;
    library = open_rocm(host, "compiler", "ROCm's hipRTC", {beside, name});
    TENON_HIPRTC_FUNCTIONS(TENON_HIP_FIND)
  } catch (const sdk::Error& error) {
    int count = 0;
    const bool has_gpu = count_gpus(&count) == hipSuccess && count > 0;
    sdk::fail(has_gpu ? TenonStatus{TENON_DEVICE_FAILED} : error.status(), error.what());
  }
  std::array<int, 2> compiler{};
  hiprtcVersion(&compiler[0], &compiler[1]);
  version += sdk::text(", hipRTC ", compiler[0], ".", compiler[1]);
}

#undef TENON_HIP_FIND

/// No attribute gives it.
std::string Api::architecture(int device) const {
  hipDeviceProp_t properties{};
  const hipError_t result = get_properties_(&properties, device);
  const std::string name(properties.gcnArchName, std::ranges::find(properties.gcnArchName, '\0'));
  if (result != hipSuccess || name.empty()) {
    sdk::fail(TENON_UNAVAILABLE, version, " names no architecture for GPU ", device, " (",
              hipGetErrorName(result), ")");
  }
  return name;
}

std::vector<std::string> Api::compiler_options(const std::string& architecture) {
  return {"--offload-arch=" + architecture, "-std=c++17", "-O3", "-fno-strict-aliasing", "-w"};
}

}  // namespace tenon::hip
