// From a dispatch to a loaded kernel, through hipRTC and the host's cache of code objects.
#include "driver/context.hpp"
#include "plan/entry.hpp"

namespace tenon::hip {
namespace {

std::string compile(const Api& api, const std::string& name, const std::string& source,
                    const std::string& architecture) {
  std::string log;
  const auto check = [&](hiprtcResult result) {
    if (result != HIPRTC_SUCCESS) {
      fail(result == HIPRTC_ERROR_OUT_OF_MEMORY ? TENON_OUT_OF_MEMORY : TENON_COMPILE_FAILED,
           "compiling ", name, " for ", architecture, " failed with ",
           api.hiprtcGetErrorString(result), ":\n", log.c_str());
    }
  };
  hiprtcProgram program = nullptr;
  check(api.hiprtcCreateProgram(&program, source.c_str(), name.c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<hiprtcProgram, decltype(api.hiprtcDestroyProgram)> destroying(
      &program, api.hiprtcDestroyProgram);

  const std::vector<std::string> chosen = Api::compiler_options(architecture);
  std::vector<const char*> options;
  for (const std::string& option : chosen) {
    options.push_back(option.c_str());
  }
  const hiprtcResult result =
      api.hiprtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  if (result != HIPRTC_SUCCESS && api.hiprtcGetProgramLogSize(program, &size) == HIPRTC_SUCCESS) {
    log.resize(size + 1);
    api.hiprtcGetProgramLog(program, log.data());
  }
  check(result);
  check(api.hiprtcGetCodeSize(program, &size));
  std::string code(size, '\0');
  check(api.hiprtcGetCode(program, code.data()));
  return code;
}

}  // namespace

std::shared_ptr<const Module> Context::module_for(const Dispatch& dispatch) {
  const std::string source = whole_source(dispatch, hardware.target);
  return modules_.get(source, [&](Module& added) {
    std::string key = api.version;
    for (const std::string& option : Api::compiler_options(hardware.architecture)) {
      key += " " + option;
    }
    if (!added.handle) {
      added.code = host_.cached(text(key, "\n", source), [&] {
        host_.log(TENON_LOG_DEBUG, "compiling " + dispatch.name);
        return compile(api, dispatch.name, source, hardware.architecture);
      });
      added.handle = create("loading " + dispatch.name, api.hipModuleUnload, api.hipModuleLoadData,
                            added.code.data());
    }
    call("finding " + dispatch.name, api.hipModuleGetFunction, &added.function, added.handle.get(),
         entry_name(dispatch).c_str());
  });
}

}  // namespace tenon::hip
