/* A libcuda.so.1 with one GPU, which loads code and runs none. tests/python/test_gpu_choice.py
 * compiles it with VERSION, ARCHITECTURE and START, and makes every other function succeed. */
#include <stdio.h>
#include <string.h>

enum { kSuccess = 0, kInvalidImage = 200 };
enum { kGridX = 5, kGridY, kGridZ, kProcessors = 16, kMajor = 75, kMinor, kSharedBytes = 97 };

int cuInit(void) { return START; }

int cuDriverGetVersion(int* version) {
  *version = VERSION;
  return kSuccess;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return kSuccess;
}

int cuDeviceGetName(char* name, int size) {
  snprintf(name, size, "Stand-in");
  return kSuccess;
}

int cuDeviceGetAttribute(int* value, int what) {
  static const int values[256] = {[kGridX] = 1 << 30,
                                  [kGridY] = 65535,
                                  [kGridZ] = 65535,
                                  [kProcessors] = 8,
                                  [kMajor] = ARCHITECTURE / 10,
                                  [kMinor] = ARCHITECTURE % 10,
                                  [kSharedBytes] = 99 << 10};
  *value = values[what];
  return kSuccess;
}

int cuDeviceTotalMem_v2(size_t* bytes) {
  *bytes = (size_t)1 << 32;
  return kSuccess;
}

int cuMemGetInfo_v2(size_t* unused, size_t* total) {
  return cuDeviceTotalMem_v2(unused) | cuDeviceTotalMem_v2(total);
}

int cuMemAllocHost_v2(void** memory) {
  static char pinned[64 << 20];
  *memory = pinned;
  return kSuccess;
}

int cuModuleLoadData(const void** module, const void* image) {
  *module = image;
  return memcmp(image, "\177ELF", 4) == 0 ? kSuccess : kInvalidImage;
}
