#include "driver/context.hpp"

#include "driver/allocator.hpp"

namespace tenon::cuda {
namespace {

/// Older headers lack these names.
constexpr int kContained = 226;
constexpr int kTensorMemoryLeak = 721;

TenonStatus status_of(int result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return TENON_OUT_OF_MEMORY;
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
      return TENON_COMPILE_FAILED;
    // After each of these the context is of no more use.
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case kContained:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case kTensorMemoryLeak:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_UNKNOWN:
      return TENON_DEVICE_FAILED;
    default:
      return TENON_INTERNAL;
  }
}

}  // namespace

Context::Context(const Driver& opened, const Compiler& compiler, const Host& host, CUdevice device,
                 const Target& device_target)
    : driver(opened), target(device_target), compiler_(compiler), host_(host), device_(device) {
  if (const CUresult result = driver.retain_context(&context_, device_); result != CUDA_SUCCESS) {
    fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TENON_OUT_OF_MEMORY : TENON_UNAVAILABLE,
         "opening the GPU: ", driver.describe(result),
         ": see in nvidia-smi what else uses it, and whether its compute mode allows this process");
  }
  try {
    streams_ = std::make_unique<Streams>(*this);
    allocator_ = std::make_unique<Allocator>(*this, device);
  } catch (...) {
    close();
    throw;
  }
}

Context::~Context() {
  clean_up([this] {
    streams_->finish();
    modules_.each([this](const Module& loaded) {
      if (loaded.handle != nullptr) {
        driver.unload_module(loaded.handle);
      }
    });
  });
  close();
}

void Context::close() noexcept {
  allocator_.reset();
  streams_.reset();
  driver.release_context(device_);
}

void Context::check(CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) [[likely]] {
    return;
  }
  const TenonStatus status = status_of(result);
  if (status == TENON_DEVICE_FAILED) {
    failure_ = result;
  }
  fail(status, action, ": ", driver.describe(result));
}

std::shared_ptr<const Module> Context::module_for(const Dispatch& dispatch) {
  return modules_.get(
      whole_source(dispatch), [&](Module& added) { load(added, dispatch); },
      [&](const Modules& dropped) { unload(dropped); });
}

void Context::unload(const Modules& modules) {
  const Current current(*this);
  if (streams_->finish() != CUDA_SUCCESS) {
    return;  // work may still be running them, so they go with the context
  }
  for (const std::shared_ptr<Module>& each : modules) {
    if (each->handle != nullptr) {
      driver.unload_module(each->handle);
    }
  }
}

void Context::load(Module& loaded, const Dispatch& dispatch) {
  const std::string code = host_.cached(compiler_.key(dispatch, target), [&] {
    host_.log(TENON_LOG_DEBUG, "compiling " + dispatch.name);
    return compiler_.compile(dispatch, target).image;
  });
  const std::string action = "loading " + dispatch.name;
  const Current current(*this);
  if (loaded.handle == nullptr) {
    check(driver.load_module(&loaded.handle, code.c_str()), action);
  }
  int static_bytes = 0;
  check(driver.module_function(&loaded.function, loaded.handle, dispatch.name.c_str()), action);
  check(driver.function_attribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                  loaded.function),
        action);
  loaded.most_shared_bytes = static_cast<int>(target.shared_bytes()) - static_bytes;
  check(driver.set_function_attribute(loaded.function,
                                      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      loaded.most_shared_bytes),
        action);
  if (const std::optional<int> percent = LaunchDetails::of(dispatch).carveout_percent) {
    check(driver.set_function_attribute(
              loaded.function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, *percent),
          action);
  }
}

Current::Current(Context& context, Calls calls) : driver_(context.driver) {
  context.check(context.failure_, "the GPU's earlier work failed");
  context.check(driver_.push_context(context.context_), "selecting the GPU");
  if (calls == kAnyCall) {
    relaxed_.emplace(driver_);
  }
}

Current::~Current() {
  relaxed_.reset();
  CUcontext popped = nullptr;
  driver_.pop_context(&popped);
}

}  // namespace tenon::cuda
