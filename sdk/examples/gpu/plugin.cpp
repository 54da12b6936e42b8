// A whole plugin for a GPU, in OpenCL 1.2. The SDK's planner turns each request into dispatches of
// the files in kernels/, and this file compiles and launches them. Another API changes only this.
#include <algorithm>

#include "opencl.hpp"
#include "target.hpp"
#include "tenon/sdk/driver/module_cache.hpp"
#include "tenon/sdk/sized.hpp"

namespace example {
namespace {

struct Memory : Buffer {
  Owned<cl_mem> handle;
};

cl_mem memory_of(const Region& region) { return static_cast<Memory&>(*region.buffer).handle.get(); }

struct Marker : Event {
  cl_event handle = nullptr;

  ~Marker() override { CL(clReleaseEvent)(handle); }
  void wait() override { CALL(clWaitForEvents, 1, &handle); }
};

/// OpenCL keeps arguments in the cl_kernel, so each binding has its own for each dispatch.
struct Calls : Binding {
  std::vector<std::pair<const gpu::Dispatch*, Owned<cl_kernel>>> kernels;
};

struct Programs : gpu::WorkKernel {
  using WorkKernel::WorkKernel;

  std::vector<Owned<cl_program>> programs;  // for each dispatch

  std::shared_ptr<Binding> bind(std::span<const Tensor> operands, const Region& scratch,
                                const Region& persistent) const override {
    auto calls = std::make_shared<Calls>();
    for (size_t i = 0; i < programs.size(); ++i) {
      const auto kernel = create(CL(clReleaseKernel), CL(clCreateKernel), programs[i].get(), "run");
      cl_uint next = 0;
      for (const gpu::Address& address : work.dispatches[i].addresses) {
        const Region region = address.place.find(operands, scratch, persistent);
        cl_mem memory = memory_of(region);
        CALL(clSetKernelArg, kernel.get(), next++, sizeof(cl_mem), &memory);
        CALL(clSetKernelArg, kernel.get(), next++, sizeof region.offset, &region.offset);
      }
      calls->kernels.emplace_back(&work.dispatches[i], kernel);
    }
    return calls;
  }
};

/// OpenCL keeps alive whatever submitted work needs.
struct CommandQueue : Queue {
  Owned<cl_command_queue> handle;

  ~CommandQueue() override { CL(clFinish)(handle.get()); }

  void write(const Region& target, std::span<const std::byte> source) override {
    CALL(clEnqueueWriteBuffer, handle.get(), memory_of(target), CL_TRUE, target.offset,
         source.size(), source.data(), 0, nullptr, nullptr);
  }
  void read(std::span<std::byte> target, const Region& source) override {
    CALL(clEnqueueReadBuffer, handle.get(), memory_of(source), CL_TRUE, source.offset,
         target.size(), target.data(), 0, nullptr, nullptr);
  }
  void copy(const Region& target, const Region& source, uint64_t bytes) override {
    CALL(clEnqueueCopyBuffer, handle.get(), memory_of(source), memory_of(target), source.offset,
         target.offset, bytes, 0, nullptr, nullptr);
  }
  void fill(const Region& target, uint8_t value, uint64_t bytes) override {
    CALL(clEnqueueFillBuffer, handle.get(), memory_of(target), &value, 1, target.offset, bytes, 0,
         nullptr, nullptr);
  }
  std::shared_ptr<Event> record(bool /*timed*/) override {
    auto marker = std::make_shared<Marker>();
    CALL(clEnqueueMarkerWithWaitList, handle.get(), 0, nullptr, &marker->handle);
    CALL(clFlush, handle.get());  // another queue may wait only for what was submitted
    return marker;
  }
  void wait(const std::shared_ptr<Event>& event) override {
    CALL(clEnqueueBarrierWithWaitList, handle.get(), 1, &static_cast<Marker&>(*event).handle,
         nullptr);
  }
  void finish() override { CALL(clFinish, handle.get()); }

  void launch(const std::shared_ptr<Binding>& binding, SymbolValues symbols) override {
    for (const auto& [dispatch, kernel] : static_cast<Calls&>(*binding).kernels) {
      cl_uint next = 2 * dispatch->addresses.size();
      for (const gpu::Number& number : dispatch->numbers) {
        const int64_t value = number.value(symbols);
        CALL(clSetKernelArg, kernel.get(), next++, number.bytes(), &value);
      }
      const size_t group = dispatch->units;
      if (const size_t grid = group * dispatch->cubes(symbols); grid > 0) {
        CALL(clEnqueueNDRangeKernel, handle.get(), kernel.get(), 1, nullptr, &grid, &group, 0,
             nullptr, nullptr);
      }
    }
  }
};

class Context : public gpu::PlanningDevice {
 public:
  Context(cl_device_id device, const TenonDeviceInfo& info)
      : device_(device),
        handle_(create(CL(clReleaseContext), CL(clCreateContext), nullptr, 1, &device, nullptr,
                       nullptr)) {
    const size_t units = property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    target_.dialect = Dialect::OpenCl;
    target_.device = info;
    target_.device.max_cube_size_x = target_.device.max_units_per_cube = std::min(units, 128UL);
  }

  std::shared_ptr<Buffer> allocate(uint64_t bytes) override {
    if (bytes > target_.device.max_allocation_bytes) {
      fail(TENON_OUT_OF_MEMORY, "the device has no buffers of ", bytes, " bytes");
    }
    auto memory = std::make_shared<Memory>();
    memory->handle = create(CL(clReleaseMemObject), CL(clCreateBuffer), handle_.get(),
                            CL_MEM_READ_WRITE, std::max<uint64_t>(bytes, 1), nullptr);
    return memory;
  }

  std::shared_ptr<Queue> create_queue() override {
    auto queue = std::make_shared<CommandQueue>();
    queue->handle =
        create(CL(clReleaseCommandQueue), CL(clCreateCommandQueue), handle_.get(), device_, 0);
    return queue;
  }

  std::vector<Candidate> propose(const Request& request) override {
    for (const Node& node : request.nodes) {
      if (node.op > TENON_OP_DEQUANTIZE) {
        decline("there is no kernel for ", op_name(node.op));
      }
    }
    return gpu::candidates_for(request, target_);
  }

  const Target& target() const override { return target_; }
  std::shared_ptr<Kernel> load(const Request& /*request*/, gpu::Work work) override {
    auto kernel = std::make_shared<Programs>(std::move(work));
    for (const gpu::Dispatch& dispatch : kernel->work.dispatches) {
      kernel->programs.push_back(compiled(source_of(dispatch)));
    }
    return kernel;
  }

 private:
  /// Requests that differ only in their sizes have the same source.
  Owned<cl_program> compiled(const std::string& source) {
    return *programs_.get(source, [&](Owned<cl_program>& program) {
      const char* letters = source.c_str();
      program = create(CL(clReleaseProgram), CL(clCreateProgramWithSource), handle_.get(), 1,
                       &letters, nullptr);
      if (CL(clBuildProgram)(program.get(), 1, &device_, "-w", nullptr, nullptr) != CL_SUCCESS) {
        std::vector<char> log(1 << 20);
        CALL(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG, log.size(),
             log.data(), nullptr);
        fail(TENON_COMPILE_FAILED, "a kernel does not compile: ", log.data());
      }
    });
  }

  cl_device_id device_;
  Owned<cl_context> handle_;
  Target target_;
  ModuleCache<Owned<cl_program>> programs_;
};

/// It has one device: the first GPU, or else the first device of any kind.
class Platform : public DeviceList {
 public:
  explicit Platform(const Host& /*host*/) {
    std::array<cl_platform_id, 16> platforms{};
    CL(clGetPlatformIDs)(platforms.size(), platforms.data(), nullptr);
    for (const cl_device_type type :
         std::array<cl_device_type, 2>{CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL}) {
      for (cl_platform_id each : platforms) {
        if (each != nullptr && CL(clGetDeviceIDs)(each, type, 1, &device_, nullptr) == CL_SUCCESS) {
          class_ = type == CL_DEVICE_TYPE_GPU ? TENON_CLASS_DISCRETE : TENON_CLASS_SOFTWARE;
          name_ = property<Text>(device_, CL_DEVICE_NAME);
          driver_ = property<Text>(device_, CL_DRIVER_VERSION);
          devices.push_back(
              {describe(), [this] { return std::make_shared<Context>(device_, describe()); }});
          return;
        }
      }
    }
    fail(TENON_UNAVAILABLE, "there is no OpenCL device: install a driver, such as PoCL");
  }

 private:
  /// It states no size of cube, since that is a promise to run programs.
  TenonDeviceInfo describe() const {
    auto info = sized<TenonDeviceInfo>();
    info.device_class = class_;
    info.name = name_.data();
    info.driver = driver_.data();
    info.pci_address = "";
    info.types = kAllElementTypes;
    info.memory_bytes = property<cl_ulong>(device_, CL_DEVICE_GLOBAL_MEM_SIZE);
    info.max_allocation_bytes = property<cl_ulong>(device_, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    info.max_binding_bytes = info.max_allocation_bytes;
    info.compute_units = property<cl_uint>(device_, CL_DEVICE_MAX_COMPUTE_UNITS);
    return info;
  }

  using Text = std::array<char, 1024>;

  cl_device_id device_ = nullptr;
  TenonDeviceClass class_ = 0;
  Text name_{};
  Text driver_{};
};

}  // namespace
}  // namespace example

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return tenon::sdk::plugin_table<example::Platform>("example_gpu", "1.0", TENON_RANK_OPENCL + 1);
}
