// HIP's runtime, for emulated GPUs. A stream's work runs only when something waits for it, and
// reads the host's memory only then, so a missing wait gives a wrong result.
#include <dlfcn.h>
#include <elf.h>
#include <hip/hip_runtime_api.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "gpu.hpp"

namespace tenon::emulator {

constexpr size_t kMemoryBytes = size_t{2} << 30;

using Clock = std::chrono::steady_clock;
using Command = std::function<void()>;

struct Pending {
  std::deque<Command> commands;
  uint64_t done = 0;
};

/// A place in a stream.
struct Mark {
  std::shared_ptr<Pending> stream;
  uint64_t position = 0;
};

std::mutex gpu_mutex;
hipError_t gpu_failure = hipSuccess;
std::map<hipStream_t, hipStreamCaptureMode> captures;
std::set<hipStream_t> spoiled_captures;
std::atomic<int> loaded_modules = 0;

thread_local int current_device = 0;
thread_local hipError_t last_error = hipSuccess;
thread_local hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;

int gpu_count() { return std::stoi(variable("COUNT", "1")); }

/// Spoils the captures for which `conflicts(stream, mode)` holds, and says whether there are any.
template <class Conflicts>
bool spoils(Conflicts conflicts) {
  const std::scoped_lock lock(gpu_mutex);
  bool any = false;
  for (const auto& [stream, mode] : captures) {
    if (conflicts(stream, mode)) {
      spoiled_captures.insert(stream);
      any = true;
    }
  }
  return any;
}

/// Allocating and waiting are unsafe beside a global capture, unless the thread is exempt.
bool is_prohibited() {
  return capture_mode == hipStreamCaptureModeGlobal &&
         spoils([](auto, auto mode) { return mode == hipStreamCaptureModeGlobal; });
}

Mark end_of(const std::shared_ptr<Pending>& stream) {
  return {stream, stream->done + stream->commands.size()};
}

hipError_t reach(const Mark& mark) {
  for (Pending& stream = *mark.stream; stream.done < mark.position; ++stream.done) {
    if (gpu_failure == hipSuccess) {
      stream.commands.front()();
    }
    stream.commands.pop_front();
  }
  return gpu_failure;
}

/// A code object tells its own size, and source text ends in a zero.
std::string_view image_at(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  const auto* header = static_cast<const Elf64_Ehdr*>(image);
  return {bytes, std::memcmp(bytes, ELFMAG, SELFMAG) == 0
                     ? header->e_shoff + size_t{header->e_shnum} * header->e_shentsize
                     : std::strlen(bytes)};
}

template <class Handle>
hipError_t destroy(Handle* handle) {
  const std::scoped_lock lock(gpu_mutex);
  delete handle;
  return hipSuccess;
}

}  // namespace tenon::emulator

using namespace tenon::emulator;  // NOLINT(google-build-using-namespace): HIP's names are global

struct ihipGraph {
  std::vector<Command> commands;
};

struct hipGraphExec : ihipGraph {};

struct ihipStream_t {
  hipError_t submit(Command command) {
    const std::scoped_lock lock(gpu_mutex);
    if (captured != nullptr) {
      captured->commands.push_back(std::move(command));
    } else {
      pending->commands.push_back(std::move(command));
    }
    return hipSuccess;
  }

  std::shared_ptr<Pending> pending = std::make_shared<Pending>();
  hipGraph_t captured = nullptr;
};

struct ihipEvent_t {
  bool timed;
  Mark mark{};
  std::shared_ptr<Clock::time_point> time = std::make_shared<Clock::time_point>();
};

struct ihipModule_t {
  void* library;  // none if it is only kept
};

hipError_t hipInit(unsigned) { return hipSuccess; }

hipError_t hipRuntimeGetVersion(int* version) {
  *version = std::stoi(variable("VERSION", "60300000"));
  return hipSuccess;
}

const char* hipGetErrorName(hipError_t error) {
  return error == hipErrorLaunchFailure  ? "hipErrorLaunchFailure"
         : error == hipErrorOutOfMemory  ? "hipErrorOutOfMemory"
         : error == hipErrorInvalidImage ? "hipErrorInvalidImage"
                                         : "hipErrorInvalidValue";
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

hipError_t hipGetDeviceCount(int* count) {
  *count = gpu_count();
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  *device = current_device;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  if (device != 0 && device >= gpu_count()) {
    return hipErrorInvalidValue;
  }
  current_device = device;
  return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return hipSuccess;
}

#if HIP_VERSION_MAJOR < 6
#define hipGetDeviceProperties hipGetDevicePropertiesR0000
#endif
extern "C" hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  std::snprintf(properties->gcnArchName, sizeof(properties->gcnArchName), "%s",
                architecture().c_str());
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int) {
  const bool amd = architecture().starts_with("gfx");
  for (const auto& [known, answer] :
       {std::pair(hipDeviceAttributeIntegrated, 0),
        {hipDeviceAttributeMaxSharedMemoryPerBlock, (amd ? 64 : 48) << 10},
        {hipDeviceAttributeMaxBlockDimX, 1024},
        {hipDeviceAttributeMaxThreadsPerBlock, 1024},
        {hipDeviceAttributeWarpSize, static_cast<int>(plane_width())},
        {hipDeviceAttributeMultiprocessorCount, 4}}) {
    if (attribute == known) {
      *value = answer;
      return hipSuccess;
    }
  }
  return hipErrorInvalidValue;
}

hipError_t hipDeviceGetName(char* name, int size, hipDevice_t) {
  std::snprintf(name, size, "Emulated %s", architecture().c_str());
  return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char* address, int size, int) {
  std::snprintf(address, size, "FFFF:00:00.0");
  return hipSuccess;
}

hipError_t hipDeviceTotalMem(size_t* bytes, hipDevice_t) {
  *bytes = kMemoryBytes;
  return hipSuccess;
}

hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  *free = kMemoryBytes / 4 * 3;  // as if another program had the rest
  *total = kMemoryBytes;
  return hipSuccess;
}

hipError_t hipMalloc(void** memory, size_t bytes) {
  if (is_prohibited()) {
    return hipErrorStreamCaptureUnsupported;
  }
  if (bytes >= kMemoryBytes || posix_memalign(memory, 256, bytes) != 0) {
    return last_error = hipErrorOutOfMemory;
  }
  return hipSuccess;
}

hipError_t hipFree(void* memory) {
  if (is_prohibited()) {
    return hipErrorStreamCaptureUnsupported;
  }
  std::free(memory);
  return hipSuccess;
}

hipError_t hipHostMalloc(void** memory, size_t bytes, unsigned) { return hipMalloc(memory, bytes); }
hipError_t hipHostFree(void* memory) { return hipFree(memory); }

hipError_t hipMemcpyAsync(void* target, const void* source, size_t bytes, hipMemcpyKind,
                          hipStream_t stream) {
  return stream->submit([=] { std::memcpy(target, source, bytes); });
}

hipError_t hipMemsetAsync(void* target, int value, size_t bytes, hipStream_t stream) {
  return stream->submit([=] { std::memset(target, value, bytes); });
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned) {
  *stream = new ihipStream_t;
  return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) { return destroy(stream); }

hipError_t hipStreamSynchronize(hipStream_t stream) {
  if (is_prohibited() || spoils([&](auto captured, auto) { return captured == stream; })) {
    return hipErrorStreamCaptureUnsupported;
  }
  const std::scoped_lock lock(gpu_mutex);
  return reach(end_of(stream->pending));
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) {
  return stream->submit([mark = event->mark] { static_cast<void>(reach(mark)); });
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  const std::scoped_lock lock(gpu_mutex);
  captures[stream] = mode;
  stream->captured = new ihipGraph;
  return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  const std::scoped_lock lock(gpu_mutex);
  captures.erase(stream);
  *graph = std::exchange(stream->captured, nullptr);
  if (spoiled_captures.erase(stream) > 0) {
    delete std::exchange(*graph, nullptr);
    return hipErrorStreamCaptureInvalidated;
  }
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  *event = new ihipEvent_t{(flags & hipEventDisableTiming) == 0};
  return hipSuccess;
}

hipError_t hipEventDestroy(hipEvent_t event) { return destroy(event); }

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  const std::scoped_lock lock(gpu_mutex);
  stream->pending->commands.emplace_back([time = event->time] { *time = Clock::now(); });
  event->mark = end_of(stream->pending);
  return hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  if (is_prohibited()) {
    return hipErrorStreamCaptureUnsupported;
  }
  const std::scoped_lock lock(gpu_mutex);
  return reach(event->mark);
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return start->timed && end->timed ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  const std::string kept = variable("KEEP");
  const std::string path =
      write_new_file(kept.empty() ? temporary_prefix() : kept + "/", image_at(image));
  void* library = nullptr;
  if (kept.empty()) {
    library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    std::remove(path.c_str());
    if (library == nullptr) {
      return hipErrorInvalidImage;
    }
  }
  ++loaded_modules;
  *module = new ihipModule_t{library};
  return hipSuccess;
}

hipError_t hipModuleUnload(hipModule_t module) {
  if (module->library != nullptr) {
    dlclose(module->library);
  }
  --loaded_modules;
  return destroy(module);
}

extern "C" [[gnu::visibility("default")]] int tenon_emulated_module_count() {
  return loaded_modules;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  *function = reinterpret_cast<hipFunction_t>(module);
  return module->library == nullptr || dlsym(module->library, name) != nullptr
             ? hipSuccess
             : hipErrorInvalidValue;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned cubes_x, unsigned cubes_y,
                                 unsigned cubes_z, unsigned units_x, unsigned units_y,
                                 unsigned units_z, unsigned, hipStream_t stream, void** parameters,
                                 void**) {
  void* library = reinterpret_cast<hipModule_t>(function)->library;
  if (library == nullptr) {
    return hipSuccess;
  }
  auto* machine = static_cast<Machine*>(dlsym(library, "tenon_emulated"));
  if (cubes_x == 0 || cubes_y == 0 || uint64_t{cubes_x} * units_x > UINT32_MAX ||
      units_x != machine->units || cubes_z * units_y * units_z != 1) {
    return hipErrorInvalidValue;
  }
  const auto* first = static_cast<const char*>(parameters[0]);
  return stream->submit([=, arguments = std::vector(first, first + machine->argument_bytes)] {
    if (!run_grid(*machine, {cubes_x, cubes_y}, arguments.data())) {
      gpu_failure = hipErrorLaunchFailure;
    }
  });
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* instance, hipGraph_t graph,
                                        unsigned long long) {
  *instance = new hipGraphExec{*graph};
  return hipSuccess;
}

hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t stream) {
  return stream->submit([instance] {
    for (size_t i = 0; i < instance->commands.size() && gpu_failure == hipSuccess; ++i) {
      instance->commands[i]();
    }
  });
}

hipError_t hipGraphExecDestroy(hipGraphExec_t instance) { return destroy(instance); }
hipError_t hipGraphDestroy(hipGraph_t graph) { return destroy(graph); }
