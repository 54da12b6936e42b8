// Streams and events. All work is done before the call that submits it returns, so nothing waits.
#include <chrono>

#include "driver/gpu.hpp"

struct CUstream_st {};

struct CUevent_st {
  std::chrono::steady_clock::time_point recorded;
};

namespace tenon::emulator {
namespace {

CUresult status_of_work() {
  return submit([](Gpu& /*gpu*/) {});
}

}  // namespace

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  *stream = new CUstream_st;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream /*stream*/) { return status_of_work(); }
CUresult cuStreamQuery(CUstream /*stream*/) { return status_of_work(); }

CUresult cuStreamWaitEvent(CUstream /*stream*/, CUevent /*event*/, unsigned /*flags*/) {
  return status_of_work();
}

CUresult cuStreamIsCapturing(CUstream /*stream*/, CUstreamCaptureStatus* status) {
  *status = CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* /*mode*/) { return CUDA_SUCCESS; }

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream /*stream*/) {
  return submit([&](Gpu& /*gpu*/) { event->recorded = std::chrono::steady_clock::now(); });
}

CUresult cuEventSynchronize(CUevent /*event*/) { return status_of_work(); }
CUresult cuEventQuery(CUevent /*event*/) { return status_of_work(); }

// The plugin asks for this version, whichever one cuda.h prefers.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return submit([&](Gpu& /*gpu*/) {
    *milliseconds =
        std::chrono::duration<float, std::milli>(end->recorded - start->recorded).count();
  });
}

}  // extern "C"
}  // namespace tenon::emulator
