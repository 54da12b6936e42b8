// From a dispatch to a loaded kernel, through hipRTC and the host's cache of code objects.
#pragma once

#include "driver/context.hpp"
#include "tenon/sdk/driver/module_cache.hpp"

namespace tenon::hip {

/// One source's kernel. It stays loaded while it is held, and for the work submitted by then.
struct Module {
  std::mutex loading;
  std::string code;  // HIP may read it until the module is unloaded
  Owned<hipModule_t> handle;
  hipFunction_t function = nullptr;
};

class Modules {
 public:
  Modules(Context& context, const Host& host);

  /// Loads a source, unless it is loaded. Threads may load others meanwhile. A failure to compile
  /// is TENON_COMPILE_FAILED, with the compiler's log.
  std::shared_ptr<const Module> module_for(const Dispatch& dispatch);

 private:
  std::string code_object(const std::string& name, const std::string& source) const;
  std::string compile(const std::string& name, const std::string& source) const;

  Context& context_;
  const Host& host_;
  const std::vector<std::string> options_;
  sdk::ModuleCache<Module> loaded_;
};

}  // namespace tenon::hip
