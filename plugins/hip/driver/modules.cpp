#include "driver/modules.hpp"

#include "plan/entry.hpp"

namespace tenon::hip {

Modules::Modules(Context& context, const Host& host)
    : context_(context),
      host_(host),
      options_(Api::compiler_options(context.hardware.architecture)) {}

std::shared_ptr<const Module> Modules::module_for(const Dispatch& dispatch) {
  const std::string source = whole_source(dispatch, context_.hardware.target);
  std::shared_ptr<Module> loaded = loaded_.find_or_add(source).module;
  const std::scoped_lock lock(loaded->loading);
  const Api& api = context_.api;
  if (!loaded->handle) {
    loaded->code = code_object(dispatch.name, source);
    loaded->handle = context_.create("loading " + dispatch.name, api.hipModuleUnload,
                                     api.hipModuleLoadData, loaded->code.data());
  }
  if (loaded->function == nullptr) {
    context_.call("finding " + dispatch.name, api.hipModuleGetFunction, &loaded->function,
                  loaded->handle.get(), entry_name(dispatch).c_str());
  }
  return loaded;
}

std::string Modules::code_object(const std::string& name, const std::string& source) const {
  std::string key = context_.api.version;
  for (const std::string& option : options_) {
    key += " " + option;
  }
  key += "\n" + source;
  std::optional<std::string> code = host_.cache_load(key);
  if (!code) {
    host_.log(TENON_LOG_DEBUG, "compiling " + name);
    code = compile(name, source);
    host_.cache_store(key, *code);
  }
  return std::move(*code);
}

std::string Modules::compile(const std::string& name, const std::string& source) const {
  const Api& api = context_.api;
  std::string log;
  const auto check = [&](hiprtcResult result) {
    if (result != HIPRTC_SUCCESS) {
      fail(result == HIPRTC_ERROR_OUT_OF_MEMORY ? TENON_OUT_OF_MEMORY : TENON_COMPILE_FAILED,
           "compiling ", name, " for ", context_.hardware.architecture, " failed with ",
           api.hiprtcGetErrorString(result), ":\n", log.c_str());
    }
  };
  hiprtcProgram program = nullptr;
  check(api.hiprtcCreateProgram(&program, source.c_str(), name.c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<hiprtcProgram, decltype(api.hiprtcDestroyProgram)> destroying(
      &program, api.hiprtcDestroyProgram);

  std::vector<const char*> options;
  for (const std::string& option : options_) {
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

}  // namespace tenon::hip
