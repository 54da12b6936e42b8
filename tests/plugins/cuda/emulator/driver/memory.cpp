// The entry points that allocate, copy and fill memory.
#include <cstring>

#include "driver/gpu.hpp"

namespace tenon::emulator {
namespace {

std::byte* device_bytes(Gpu& gpu, CUdeviceptr address, size_t bytes) {
  return bytes > 0 ? gpu.memory.at(address, bytes) : reinterpret_cast<std::byte*>(address);
}

}  // namespace

extern "C" {

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  *bytes = GlobalMemory::kCapacity;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = GlobalMemory::kCapacity;
  return submit([&](Gpu& gpu) { *free = gpu.memory.free_bytes(); });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return submit([&](Gpu& gpu) { *address = gpu.memory.allocate(bytes); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return enter_driver([&](Gpu& gpu) {
    if (!gpu.memory.release(address)) {
      fail(CUDA_ERROR_INVALID_VALUE, "no allocation to free starts at 0x", std::hex, address);
    }
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* /*properties*/) {
  *pool = reinterpret_cast<CUmemoryPool>(&Gpu::get().memory);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool /*pool*/) { return CUDA_SUCCESS; }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool /*pool*/,
                                 CUstream /*stream*/) {
  return cuMemAlloc(address, bytes);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream /*stream*/) { return cuMemFree(address); }

CUresult cuMemAllocHost(void** memory, size_t bytes) {
  *memory = std::malloc(bytes);
  return *memory != nullptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeHost(void* memory) {
  std::free(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t bytes,
                           CUstream /*stream*/) {
  return submit([&](Gpu& gpu) { std::memcpy(device_bytes(gpu, target, bytes), source, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t bytes, CUstream /*stream*/) {
  return submit([&](Gpu& gpu) { std::memcpy(target, device_bytes(gpu, source, bytes), bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes,
                           CUstream /*stream*/) {
  return submit([&](Gpu& gpu) {
    std::memmove(device_bytes(gpu, target, bytes), device_bytes(gpu, source, bytes), bytes);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t bytes,
                         CUstream /*stream*/) {
  return submit([&](Gpu& gpu) { std::memset(device_bytes(gpu, target, bytes), value, bytes); });
}

}  // extern "C"
}  // namespace tenon::emulator
