#include "driver/context.hpp"

namespace tenon::cuda {
namespace {

/// The driver's codes from 700 to 799 report failed work, but for those about wrong use.
bool spoils_context(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_UNKNOWN:
      return true;
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
      return false;
    default:
      return result >= CUDA_ERROR_ILLEGAL_ADDRESS && result < CUDA_ERROR_NOT_PERMITTED;
  }
}

}  // namespace

Context::Context(const Driver& opened, const Compiler& compiler, const Host& host, CUdevice device,
                 const Target& device_target)
    : driver(opened), target(device_target), compiler_(compiler), host_(host), device_(device) {
  check(driver.retain_context(&context_, device_), "opening the GPU");
}

Context::~Context() {
  clean_up([this] {
    driver.synchronize();
    for (const auto& [source, loaded] : modules_) {
      if (loaded.module != nullptr) {
        driver.unload_module(loaded.module);
      }
    }
  });
  driver.release_context(device_);
}

void Context::check(CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) [[likely]] {
    return;
  }
  TenonStatus status = result == CUDA_ERROR_OUT_OF_MEMORY ? TENON_OUT_OF_MEMORY : TENON_INTERNAL;
  if (spoils_context(result)) {
    failure_ = result;
    status = TENON_DEVICE_FAILED;
  }
  fail(status, action, ": ", driver.describe(result));
}

CUfunction Context::function(const Dispatch& dispatch) {
  std::unique_lock all(modules_mutex_);
  Module& loaded = modules_[dispatch.source];
  all.unlock();
  const std::scoped_lock one(loaded.loading);
  if (loaded.function == nullptr) {
    load(loaded, dispatch);
  }
  return loaded.function;
}

std::string Context::image(const Dispatch& dispatch) const {
  const std::string key = compiler_.key(dispatch, target);
  if (std::optional<std::string> cached = host_.cache_load(key)) {
    return std::move(*cached);
  }
  host_.log(TENON_LOG_DEBUG, text("compiling ", dispatch.name));
  Compiled compiled = compiler_.compile(dispatch, target);
  host_.cache_store(key, compiled.image);
  return std::move(compiled.image);
}

void Context::load(Module& loaded, const Dispatch& dispatch) {
  const std::string code = image(dispatch);
  const std::string action = "loading " + dispatch.name;
  const Current current(*this);
  if (loaded.module == nullptr) {
    check(driver.load_module(&loaded.module, code.c_str()), action);
  }
  CUfunction found = nullptr;
  int static_bytes = 0;
  check(driver.module_function(&found, loaded.module, dispatch.name.c_str()), action);
  check(driver.function_attribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, found),
        action);
  check(driver.set_function_attribute(found, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      target.shared_bytes - static_bytes),
        action);
  if (dispatch.carveout_percent != Dispatch::kAnyCarveout) {
    check(driver.set_function_attribute(found, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                        dispatch.carveout_percent),
          action);
  }
  loaded.function = found;
}

Current::Current(Context& context) : driver_(context.driver) {
  context.check(context.failure_, "the GPU's earlier work failed");
  context.check(driver_.push_context(context.context_), "selecting the GPU");
}

Current::~Current() {
  CUcontext popped = nullptr;
  driver_.pop_context(&popped);
}

}  // namespace tenon::cuda
