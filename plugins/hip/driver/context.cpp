#include "driver/context.hpp"

namespace tenon::hip {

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
  return create("creating a stream", api.hipStreamDestroy, api.hipStreamCreateWithFlags,
                hipStreamNonBlocking);
}

Owned<hipEvent_t> Context::create_event(bool timed) {
  return create("creating an event", api.hipEventDestroy, api.hipEventCreateWithFlags,
                timed ? hipEventDefault : hipEventDisableTiming);
}

std::recursive_mutex& Context::capturing() {
  static std::recursive_mutex mutex;
  return mutex;
}

bool Context::note(hipError_t result) {
  switch (result) {
    case hipErrorIllegalAddress:
    case hipErrorLaunchTimeOut:
    case hipErrorAssert:
    case hipErrorLaunchFailure:
    case hipErrorPriorLaunchFailure:
    case hipErrorECCNotCorrectable:
    case hipErrorUnknown:
      failure_.store(result);
      return true;
    default:
      return false;
  }
}

void Context::check(hipError_t result, std::string_view action) {
  if (result != hipSuccess) [[unlikely]] {
    fail(note(result)                    ? TENON_DEVICE_FAILED
         : result == hipErrorOutOfMemory ? TENON_OUT_OF_MEMORY
                                         : TENON_INTERNAL,
         action, " on ", hardware.target.device.name, " failed with ", api.hipGetErrorName(result));
  }
}

DeviceBuffer::DeviceBuffer(Context& context, uint64_t size) : bytes(size) {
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
