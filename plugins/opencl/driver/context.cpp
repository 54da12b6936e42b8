#include "driver/context.hpp"

#include <algorithm>

namespace tenon::opencl {
namespace {

/// Whether a call that returns the code has submitted nothing, and has left the device as it was.
bool is_refusal(cl_int code) {
  return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
         code == CL_INVALID_WORK_GROUP_SIZE || code == CL_INVALID_WORK_ITEM_SIZE ||
         code == CL_INVALID_GLOBAL_WORK_SIZE;
}

}  // namespace

Context::Context(const Api& functions, const Host& services, const Hardware& described)
    : api(functions), host(services), hardware(described) {
  Api::refuse_forked_child();
  const std::array<cl_context_properties, 3> properties{
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(hardware.platform), 0};
  cl_int code = CL_SUCCESS;
  context_ = {api.clCreateContext(properties.data(), 1, &hardware.device, nullptr, nullptr, &code),
              api.clReleaseContext};
  if (code != CL_SUCCESS) {
    fail(is_out_of_memory(code) ? TENON_OUT_OF_MEMORY : TENON_UNAVAILABLE, "opening ",
         hardware.name, " failed with ", error_name(code));
  }
  queue_ = create_queue();
}

void Context::check_health() const {
  Api::refuse_forked_child();
  if (const cl_int earlier = failure_; earlier != CL_SUCCESS) {
    fail(TENON_DEVICE_FAILED, hardware.name, " failed earlier with ", error_name(earlier));
  }
}

void Context::lose(cl_int code, std::string_view action) {
  cl_int none = CL_SUCCESS;
  failure_.compare_exchange_strong(none, code);
  fail(TENON_DEVICE_FAILED, action, " on ", hardware.name, " failed with ", error_name(code));
}

void Context::check_work(cl_int code, std::string_view action) {
  check_health();
  if (code != CL_SUCCESS && !is_refusal(code)) {
    lose(code, action);
  }
  check(code, action);
}

void Context::check_launch(cl_int code, cl_command_queue queue, bool begun) {
  constexpr std::string_view kAction = "launching a kernel";
  check_health();
  if (code == CL_SUCCESS) {
    return;
  }
  // CL_OUT_OF_RESOURCES refuses a kernel, but some drivers also report an earlier fault with it.
  if (!is_refusal(code) && !(code == CL_OUT_OF_RESOURCES && completes(queue))) {
    lose(code, kAction);
  }
  if (begun) {
    fail(TENON_INTERNAL, kAction, " failed with ", error_name(code),
         " after others were submitted, so the outputs may be partly written");
  }
  check(code, kAction);
}

bool Context::completes(cl_command_queue queue) const {
  cl_event marker = nullptr;
  if (api.clEnqueueMarkerWithWaitList(queue, 0, nullptr, &marker) != CL_SUCCESS) {
    return false;
  }
  const Owned<cl_event> owned(marker, api.clReleaseEvent);
  return api.clWaitForEvents(1, &marker) == CL_SUCCESS;
}

void Context::check(cl_int code, std::string_view action) {
  if (code != CL_SUCCESS) {
    fail(is_out_of_memory(code) ? TENON_OUT_OF_MEMORY : TENON_INTERNAL, action, " failed with ",
         error_name(code));
  }
}

Owned<cl_command_queue> Context::create_queue() {
  check_health();
  cl_int code = CL_SUCCESS;
  Owned<cl_command_queue> queue(
      api.clCreateCommandQueue(handle(), hardware.device, CL_QUEUE_PROFILING_ENABLE, &code),
      api.clReleaseCommandQueue);
  check(code, "creating a queue");
  return queue;
}

Program Context::program(const std::string& name, const std::string& source, const Tier& tier) {
  check_health();
  // Some compilers print their warnings. Only quantizing needs the slower, exact division.
  const bool divides = tier.exact_division && (name == "quantize" || name == "peak");
  const std::string options =
      text("-w -cl-std=", tier.needs_later_language() ? hardware.later_language : "CL1.2",
           divides ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
  const std::string key = text(hardware.name, "\n", hardware.driver, "\n", options, "\n", source);
  const std::shared_ptr<Program> built = programs_.get(key, [&](Program& added) {
    if (const std::optional<std::string> binary = host.cache_load(key)) {
      added = from_binary(*binary, options);
    }
    if (!added) {
      added = from_source(name, source, options);
      if (const std::string binary = binary_of(added.get()); !binary.empty()) {
        host.cache_store(key, binary);
      }
    }
  });
  return {built, built->get()};
}

Owned<cl_kernel> Context::own_kernel(const std::string& name) {
  const Program built = program(name, std::string(OpenClTarget({}, {}).kernel_file(name)), {});
  cl_int code = CL_SUCCESS;
  Owned<cl_kernel> kernel(api.clCreateKernel(built.get(), ("tenon_" + name).c_str(), &code),
                          api.clReleaseKernel);
  check(code, "creating a kernel");
  return kernel;
}

Owned<cl_program> Context::from_binary(const std::string& binary, const std::string& options) {
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(
      api.clCreateProgramWithBinary(handle(), 1, &hardware.device, &size, &bytes, nullptr, nullptr),
      api.clReleaseProgram);
  if (program && api.clBuildProgram(program.get(), 1, &hardware.device, options.c_str(), nullptr,
                                    nullptr) != CL_SUCCESS) {
    program.reset();
  }
  return program;
}

Owned<cl_program> Context::from_source(const std::string& name, const std::string& source,
                                       const std::string& options) {
  const char* letters = source.c_str();
  cl_int code = CL_SUCCESS;
  Owned<cl_program> program(api.clCreateProgramWithSource(handle(), 1, &letters, nullptr, &code),
                            api.clReleaseProgram);
  check(code, "creating a program");
  host.log(TENON_LOG_DEBUG, text("compiling ", name));
  code = api.clBuildProgram(program.get(), 1, &hardware.device, options.c_str(), nullptr, nullptr);
  // The host takes a failed build as lasting, and settles for a slower kernel.
  if (code == CL_OUT_OF_HOST_MEMORY) {
    check(code, text("building ", name));
  }
  if (code != CL_SUCCESS) {
    fail(TENON_COMPILE_FAILED, "building ", name, " for ", hardware.name, " failed with ",
         error_name(code), ":\n",
         query_text(api.clGetProgramBuildInfo, program.get(), hardware.device,
                    cl_program_build_info{CL_PROGRAM_BUILD_LOG}));
  }
  return program;
}

std::string Context::binary_of(cl_program program) const {
  std::string binary(
      query<size_t>(api.clGetProgramInfo, program, cl_program_info{CL_PROGRAM_BINARY_SIZES}), '\0');
  char* target = binary.data();
  if (!binary.empty() && api.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(target), &target,
                                              nullptr) != CL_SUCCESS) {
    binary.clear();
  }
  return binary;
}

DeviceBuffer::Claim::Claim(Context& owner, uint64_t wanted) : context(owner), bytes(wanted) {
  context.check_health();
  const TenonDeviceInfo& limits = context.hardware.limits;
  if (bytes > limits.max_allocation_bytes) {
    fail(TENON_OUT_OF_MEMORY, context.hardware.name, " allocates at most ",
         limits.max_allocation_bytes, " bytes at once, and ", bytes, " were asked for");
  }
  uint64_t used = context.allocated_bytes;
  do {
    if (used + bytes > limits.memory_bytes) {
      fail(TENON_OUT_OF_MEMORY, context.hardware.name, " has no room for ", bytes, " bytes, with ",
           used, " of ", limits.memory_bytes, " in use");
    }
  } while (!context.allocated_bytes.compare_exchange_weak(used, used + bytes));
}

DeviceBuffer::DeviceBuffer(Context& context, uint64_t bytes) : claim_(context, bytes) {
  const Api& api = context.api;
  cl_int code = CL_SUCCESS;
  const uint64_t padding = context.hardware.buffer_padding;
  memory_ = {api.clCreateBuffer(context.handle(), CL_MEM_READ_WRITE,
                                std::max<uint64_t>(bytes, 1) + padding, nullptr, &code),
             api.clReleaseMemObject};
  // Drivers promise more than they have, and find the memory only when a buffer is first used.
  if (code == CL_SUCCESS) {
    const uint8_t zero = 0;
    code = api.clEnqueueWriteBuffer(context.own_queue(), memory_.get(), CL_TRUE, 0, 1, &zero, 0,
                                    nullptr, nullptr);
  }
  if (code == CL_SUCCESS && padding > 0) {
    code = find_start();
  }
  if (code == CL_SUCCESS) {
    code = api.clFinish(context.own_queue());
  }
  if (is_out_of_memory(code)) {
    fail(TENON_OUT_OF_MEMORY, context.hardware.name, " has no room for ", bytes, " bytes, with ",
         context.allocated_bytes - bytes, " of ", context.hardware.limits.memory_bytes,
         " in use: its driver gives ", error_name(code));
  }
  context.check_work(code, "allocating");
}

cl_int DeviceBuffer::find_start() {
  Context& context = claim_.context;
  const Api& api = context.api;
  const Owned<cl_kernel> kernel = context.own_kernel("misalignment");
  cl_mem memory = memory_.get();
  Context::check(api.clSetKernelArg(kernel.get(), 0, sizeof(cl_mem), &memory), "binding a buffer");
  const size_t work_items = 1;
  uint8_t low_byte = 0;
  cl_int code = api.clEnqueueNDRangeKernel(context.own_queue(), kernel.get(), 1, nullptr,
                                           &work_items, &work_items, 0, nullptr, nullptr);
  if (code == CL_SUCCESS) {
    code = api.clEnqueueReadBuffer(context.own_queue(), memory, CL_TRUE, 0, 1, &low_byte, 0,
                                   nullptr, nullptr);
  }
  start_ = (kBufferAlignment - low_byte) % kBufferAlignment;
  return code;
}

}  // namespace tenon::opencl
