// hipRTC, standing on the host's compiler. A code object is a shared library.
#include <hip/hiprtc.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "gpu.hpp"

struct _hiprtcProgram {
  std::string source;
  std::string log;
  std::string code;
};

namespace tenon::emulator {
namespace {

std::string take_file(const std::string& path) {
  std::string bytes;
  if (std::FILE* file = std::fopen(path.c_str(), "rb")) {
    char piece[4096];
    while (const size_t count = std::fread(piece, 1, sizeof(piece), file)) {
      bytes.append(piece, count);
    }
    std::fclose(file);
  }
  std::remove(path.c_str());
  return bytes;
}

void plant_fault(std::string& source) {
  const std::string fault = variable("PLANT");
  if (const size_t arrow = fault.find("=>"); arrow != std::string::npos) {
    if (const size_t at = source.find(fault.substr(0, arrow)); at != std::string::npos) {
      source.replace(at, arrow, fault.substr(arrow + 2));
    }
  }
}

bool compile_for_host(_hiprtcProgram& program, const std::string& model) {
  plant_fault(program.source);
  const std::string source = write_new_file(
      temporary_prefix(),
      "#define __" + model + "__\n#define __GFX" + model.substr(3, model.size() - 5) + "__\n" +
          "#include \"before_kernel.hip\"\n" + program.source + "#include \"after_kernel.hip\"\n");
  const std::string command = TENON_HOST_COMPILE " " + variable("OPTIONS") + " '" + source +
                              "' -o '" + source + ".so' 2>'" + source + ".log'";
  const int status = std::system(command.c_str());
  program.log = take_file(source + ".log");
  program.code = take_file(source + ".so");
  std::remove(source.c_str());
  return status == 0;
}

}  // namespace
}  // namespace tenon::emulator

// ROCm 7 has a `const` more in its arrays of strings than earlier versions.
template <class Strings>
Strings strings_of(hiprtcResult (*)(hiprtcProgram, int, Strings));
using Strings = decltype(strings_of(hiprtcCompileProgram));

hiprtcResult hiprtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return HIPRTC_SUCCESS;
}

const char* hiprtcGetErrorString(hiprtcResult result) {
  return result == HIPRTC_ERROR_COMPILATION ? "HIPRTC_ERROR_COMPILATION"
                                            : "HIPRTC_ERROR_INVALID_OPTION";
}

hiprtcResult hiprtcCreateProgram(hiprtcProgram* program, const char* source, const char*, int,
                                 Strings, Strings) {
  *program = new _hiprtcProgram{source, {}, {}};
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcDestroyProgram(hiprtcProgram* program) {
  delete *program;
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, Strings options) {
  const std::string architecture = tenon::emulator::architecture();
  if (count == 0 || options[0] != "--offload-arch=" + architecture) {
    return HIPRTC_ERROR_INVALID_OPTION;
  }
  program->code = program->source;
  return !tenon::emulator::variable("KEEP").empty() ||
                 tenon::emulator::compile_for_host(*program,
                                                   architecture.substr(0, architecture.find(':')))
             ? HIPRTC_SUCCESS
             : HIPRTC_ERROR_COMPILATION;
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t* size) {
  *size = program->log.size();
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char* log) {
  program->log.copy(log, program->log.size());
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t* size) {
  *size = program->code.size();
  return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetCode(hiprtcProgram program, char* code) {
  program->code.copy(code, program->code.size());
  return HIPRTC_SUCCESS;
}
