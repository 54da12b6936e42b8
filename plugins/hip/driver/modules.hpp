// From a dispatch to a loaded kernel, through hipRTC and the host's cache of code objects.
#pragma once

#include "driver/context.hpp"

namespace tenon::hip {

class Modules {
 public:
  Modules(Context& context, const Host& host);

  /// Each source is loaded once, and stays as long as this. Threads may load others meanwhile. A
  /// failure to compile is TENON_COMPILE_FAILED, with the compiler's log.
  hipFunction_t function(const Dispatch& dispatch);

 private:
  struct Loaded {
    std::mutex mutex;
    std::string code;  // HIP may read it until the module is unloaded
    Owned<hipModule_t> module;
    hipFunction_t function = nullptr;
  };

  std::string code_object(const std::string& name, const std::string& source) const;
  std::string compile(const std::string& name, const std::string& source) const;

  Context& context_;
  const Host& host_;
  const std::vector<std::string> options_;
  std::mutex mutex_;
  std::map<std::string, Loaded> loaded_;  // by source
};

}  // namespace tenon::hip
