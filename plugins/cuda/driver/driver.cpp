#include "driver/driver.hpp"

namespace tenon::cuda {

Driver Driver::open() {
  const sdk::Library library = open_library("libcuda.so.1");
  if (!library.is_open()) {
    sdk::fail(TENON_UNAVAILABLE, "no NVIDIA driver was found (", library.error(),
              "): install one, version 525 or later");
  }
  Driver driver;
  // The name is made a string here, before cuda.h's macros give it their own version.
#define TENON_DRIVER_LOOKUP(member, function, suffix) \
  driver.member = library.require<decltype(::function)>(#function suffix);
  TENON_DRIVER_FUNCTIONS(TENON_DRIVER_LOOKUP)
#undef TENON_DRIVER_LOOKUP
  driver.add_edges = library.find<AddEdges>("cuGraphAddDependencies_v2");

  const CUresult started = driver.init(0);
  if (started == CUDA_ERROR_NO_DEVICE || started == CUDA_ERROR_STUB_LIBRARY) {
    sdk::fail(
        TENON_UNAVAILABLE, "the NVIDIA driver did not start (", driver.describe(started),
        "): check that nvidia-smi shows a GPU, and that CUDA_VISIBLE_DEVICES does not hide it");
  }
  if (started != CUDA_SUCCESS) {
    sdk::fail(TENON_DEVICE_FAILED, "the NVIDIA driver did not start (", driver.describe(started),
              "): restart the machine, and install the driver again if nvidia-smi still fails");
  }
  driver.check_query(driver.get_version(&driver.version), "its version");
  if (driver.version < 12000) {
    sdk::fail(TENON_DEVICE_FAILED, "the NVIDIA driver is of CUDA ", driver.version / 1000,
              ": update it to CUDA 12 (driver 525) or later");
  }
  return driver;
}

void Driver::check_query(CUresult result, std::string_view subject) const {
  if (result != CUDA_SUCCESS) {
    sdk::fail(TENON_DEVICE_FAILED, "asking the NVIDIA driver for ", subject, " failed (",
              describe(result),
              "): see whether nvidia-smi shows the GPU, and restart the machine if not");
  }
}

int Driver::attribute(CUdevice device, CUdevice_attribute what) const {
  int value = 0;
  check_query(device_attribute(&value, what, device), sdk::text("attribute ", what, " of a GPU"));
  return value;
}

std::string Driver::describe(CUresult result) const {
  const char* message = nullptr;
  error_string(result, &message);
  return message != nullptr ? message : sdk::text("CUDA error ", result);
}

}  // namespace tenon::cuda
