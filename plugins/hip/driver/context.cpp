#include "driver/context.hpp"

namespace tenon::hip {
namespace {

TenonStatus status_of(hipError_t error) {
  switch (error) {
    case hipErrorOutOfMemory:
      return TENON_OUT_OF_MEMORY;
    case hipErrorInvalidImage:
    case hipErrorNoBinaryForGpu:
    case hipErrorInvalidKernelFile:
      return TENON_COMPILE_FAILED;
    case hipErrorDeinitialized:
    case hipErrorContextIsDestroyed:
    case hipErrorIllegalAddress:
    case hipErrorLaunchTimeOut:
    case hipErrorAssert:
    case hipErrorLaunchFailure:
    case hipErrorPriorLaunchFailure:
    case hipErrorECCNotCorrectable:
    case hipErrorUnknown:
      return TENON_DEVICE_FAILED;
    default:
      return TENON_INTERNAL;
  }
}

std::string compile(const Api& api, const std::string& name, const std::string& source,
                    const std::string& architecture) {
  std::string log;
  const auto check = [&](hiprtcResult result) {
    if (result != HIPRTC_SUCCESS) {
      fail(result == HIPRTC_ERROR_OUT_OF_MEMORY ? TENON_OUT_OF_MEMORY : TENON_COMPILE_FAILED,
           "compiling ", name, " for ", architecture, " failed with ",
           api.hiprtcGetErrorString(result), ":\n", log.c_str());
    }
  };
  hiprtcProgram program = nullptr;
  check(api.hiprtcCreateProgram(&program, source.c_str(), name.c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<hiprtcProgram, decltype(api.hiprtcDestroyProgram)> destroying(
      &program, api.hiprtcDestroyProgram);

  const std::vector<std::string> chosen = Api::compiler_options(architecture);
  std::vector<const char*> options;
  for (const std::string& option : chosen) {
    options.push_back(option.c_str());
  }
  const hiprtcResult result =
      api.hiprtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  if (result != HIPRTC_SUCCESS && api.hiprtcGetProgramLogSize(program, &size) == HIPRTC_SUCCESS) {
    log.resize(size + 1);
    api.hiprtcGetProgramLog(program, log.data());
  }
  check(result);
  check(api.hiprtcGetCodeSize(program, &size));
  std::string code(size, '\0');
  check(api.hiprtcGetCode(program, code.data()));
  return code;
}

}  // namespace

Owned<hipStream_t> Context::create_stream() {
  Owned<hipStream_t> stream = create("creating a stream", api.hipStreamDestroy,
                                     api.hipStreamCreateWithFlags, hipStreamNonBlocking);
  const std::scoped_lock lock(capturing());
  streams_.insert(stream.get());
  return stream;
}

Owned<hipEvent_t> Context::create_event(bool timed) {
  return create("creating an event", api.hipEventDestroy, api.hipEventCreateWithFlags,
                timed ? hipEventDefault : hipEventDisableTiming);
}

void Context::note(hipError_t error) noexcept {
  // HIP keeps an error for the thread, where the application would take it for one of its own.
  static_cast<void>(api.hipGetLastError());
  if (status_of(error) == TENON_DEVICE_FAILED) {
    failure_.store(error);
  }
}

void Context::check(hipError_t result, std::string_view action) const {
  if (result != hipSuccess) [[unlikely]] {
    fail(status_of(result), action, " on ", hardware.target.device.name, " failed with ",
         api.hipGetErrorName(result));
  }
}

DeviceBuffer::DeviceBuffer(Context& context, uint64_t bytes) {
  const TenonDeviceInfo& device = context.hardware.target.device;
  if (bytes > device.memory_bytes) {
    fail(TENON_OUT_OF_MEMORY, device.name, " has ", device.memory_bytes, " bytes of memory, and ",
         bytes, " were asked for");
  }
  memory_ = context.create(text("allocating ", bytes, " bytes"), context.api.hipFree,
                           context.api.hipMalloc, std::max<uint64_t>(bytes, 1));
}

/// Through hipRTC and the host's cache of code objects.
std::shared_ptr<const Module> Context::module_for(const Dispatch& dispatch) {
  const std::string source = whole_source(dispatch, hardware.target);
  return modules_.get(source, [&](Module& added) {
    std::string key = api.version;
    for (const std::string& option : Api::compiler_options(hardware.architecture)) {
      key += " " + option;
    }
    if (!added.handle) {
      added.code = host_.cached(text(key, "\n", source), [&] {
        host_.log(TENON_LOG_DEBUG, "compiling " + dispatch.name);
        return compile(api, dispatch.name, source, hardware.architecture);
      });
      added.handle = create("loading " + dispatch.name, api.hipModuleUnload, api.hipModuleLoadData,
                            added.code.data());
    }
    call("finding " + dispatch.name, api.hipModuleGetFunction, &added.function, added.handle.get(),
         entry_name(dispatch).c_str());
  });
}

}  // namespace tenon::hip
