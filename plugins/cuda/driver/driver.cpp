#include "driver/driver.hpp"

namespace tenon::cuda {

Driver Driver::open() {
  const Library library("libcuda.so.1");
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

  if (const CUresult result = driver.init(0); result != CUDA_SUCCESS) {
    sdk::fail(
        TENON_UNAVAILABLE, "the NVIDIA driver did not start (", driver.describe(result),
        "): check that nvidia-smi shows a GPU, and that CUDA_VISIBLE_DEVICES does not hide it");
  }
  driver.check_query(driver.get_version(&driver.version), "its version");
  return driver;
}

void Driver::check_query(CUresult result, std::string_view subject) const {
  if (result != CUDA_SUCCESS) {
    sdk::fail(TENON_UNAVAILABLE, "asking the NVIDIA driver for ", subject, ": ", describe(result));
  }
}

std::string Driver::describe(CUresult result) const {
  const char* message = nullptr;
  error_string(result, &message);
  return message != nullptr ? message : sdk::text("CUDA error ", result);
}

}  // namespace tenon::cuda
