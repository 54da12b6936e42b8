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

}  // namespace

// Selecting even the current GPU gives a new thread its context on the NVIDIA platform.
Selection::Selection(const Api& api, int ordinal) : api_(api) {
  if (api.hipGetDevice(&earlier_) != hipSuccess || earlier_ == ordinal) {
    earlier_ = -1;
  }
  result = api.hipSetDevice(ordinal);
}

Selection::~Selection() {
  if (earlier_ >= 0) {
    static_cast<void>(api_.hipSetDevice(earlier_));
  }
}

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

std::recursive_mutex& Context::capturing() {
  static std::recursive_mutex mutex;
  return mutex;
}

void Context::note(hipError_t error) noexcept {
  // HIP keeps an error for the thread, where the application would take it for one of its own.
  static_cast<void>(api.hipGetLastError());
  if (status_of(error) == TENON_DEVICE_FAILED) {
    failure_.store(error);
  }
}

void Context::finish_streams() noexcept {
  for (hipStream_t stream : streams_) {
    static_cast<void>(attempt(api.hipStreamSynchronize, stream));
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

std::byte* DeviceBuffer::address(const Region& region) {
  const auto* buffer = static_cast<const DeviceBuffer*>(region.buffer.get());
  return buffer != nullptr ? static_cast<std::byte*>(buffer->memory_.get()) + region.offset
                           : nullptr;
}

}  // namespace tenon::hip
