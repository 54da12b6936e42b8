#include "driver/context.hpp"

namespace tenon::opencl {

Context::Context(const Api& functions, const Host& services, const Hardware& described)
    : api(functions), host(services), hardware(described) {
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

void Context::check_work(cl_int code, std::string_view action) {
  if (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ||
      code == CL_INVALID_WORK_GROUP_SIZE || code == CL_INVALID_GLOBAL_WORK_SIZE) {
    check(code, action);
  }
  cl_int earlier = CL_SUCCESS;
  if (!failure_.compare_exchange_strong(earlier, code)) {
    fail(TENON_DEVICE_FAILED, hardware.name, " failed earlier with ", error_name(earlier));
  }
  if (code != CL_SUCCESS) {
    fail(TENON_DEVICE_FAILED, action, " on ", hardware.name, " failed with ", error_name(code));
  }
}

void Context::check(cl_int code, std::string_view action) {
  if (code != CL_SUCCESS) {
    fail(is_out_of_memory(code) ? TENON_OUT_OF_MEMORY : TENON_INTERNAL, action, " failed with ",
         error_name(code));
  }
}

Owned<cl_command_queue> Context::create_queue() {
  cl_int code = CL_SUCCESS;
  Owned<cl_command_queue> queue(
      api.clCreateCommandQueue(handle(), hardware.device, CL_QUEUE_PROFILING_ENABLE, &code),
      api.clReleaseCommandQueue);
  check(code, "creating a queue");
  return queue;
}

cl_program Context::program(const std::string& name, const std::string& source, const Tier& tier) {
  // Some compilers print their warnings. Only quantizing needs the slower, exact division.
  const bool divides = tier.exact_division && (name == "quantize" || name == "peak");
  const std::string options =
      text("-w -cl-std=", tier.needs_later_language() ? hardware.later_language : "CL1.2",
           divides ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
  const std::string key = text(hardware.name, "\n", hardware.driver, "\n", options, "\n", source);
  std::unique_lock all(programs_mutex_);
  Built& built = programs_[key];
  all.unlock();

  const std::lock_guard one(built.mutex);
  if (!built.program) {
    if (const std::optional<std::string> binary = host.cache_load(key)) {
      built.program = from_binary(*binary, options);
    }
  }
  if (!built.program) {
    built.program = from_source(name, source, options);
    if (const std::string binary = binary_of(built.program.get()); !binary.empty()) {
      host.cache_store(key, binary);
    }
  }
  return built.program.get();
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

DeviceBuffer::DeviceBuffer(Context& context, uint64_t bytes) : context_(context), bytes_(bytes) {
  const Api& api = context.api;
  const TenonDeviceInfo& limits = context.hardware.limits;
  if (bytes > limits.max_allocation_bytes) {
    fail(TENON_OUT_OF_MEMORY, context.hardware.name, " allocates at most ",
         limits.max_allocation_bytes, " bytes at once, and ", bytes, " were asked for");
  }
  // Drivers promise more than they have, and find the memory only when a buffer is first used.
  cl_int code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  if (context.allocated_bytes + bytes <= limits.memory_bytes) {
    memory_ = {api.clCreateBuffer(context.handle(), CL_MEM_READ_WRITE, std::max<uint64_t>(bytes, 1),
                                  nullptr, &code),
               api.clReleaseMemObject};
  }
  if (code == CL_SUCCESS) {
    const uint8_t zero = 0;
    code = api.clEnqueueWriteBuffer(context.own_queue(), memory_.get(), CL_TRUE, 0, 1, &zero, 0,
                                    nullptr, nullptr);
  }
  if (code == CL_SUCCESS) {
    code = api.clFinish(context.own_queue());
  }
  if (is_out_of_memory(code)) {
    fail(TENON_OUT_OF_MEMORY, context.hardware.name, " has no room for ", bytes, " bytes, with ",
         context.allocated_bytes.load(), " of ", limits.memory_bytes, " in use");
  }
  context.check_work(code, "allocating");
  context.allocated_bytes += bytes;
}

}  // namespace tenon::opencl
