// The log of one runtime: through spdlog to the caller's callback, and silent without one.
#pragma once

#include <memory>
#include <string_view>

#include "tenon/abi/types.h"

namespace spdlog {
class logger;
}

namespace tenon::core {

class Log {
 public:
  using Callback = void (*)(void* user, TenonLogLevel level, const char* message);

  Log(Callback callback, void* user, TenonLogLevel least);
  void write(TenonLogLevel level, std::string_view message) const noexcept;

 private:
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace tenon::core
