// Errors inside a library. They become statuses at its C boundary.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "tenon/abi/types.h"

namespace tenon::sdk {

class Error : public std::runtime_error {
 public:
  Error(TenonStatus status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  TenonStatus status() const { return status_; }

 private:
  TenonStatus status_;
};

/// Joins strings and integers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto append = [&joined]<class Part>(const Part& part) {
    if constexpr (std::is_same_v<Part, char>) {
      joined += part;
    } else if constexpr (std::is_arithmetic_v<Part> || std::is_enum_v<Part>) {
      joined += std::to_string(+part);
    } else {
      joined += std::string_view(part);
    }
  };
  (append(parts), ...);
  return joined;
}

template <class... Parts>
[[noreturn]] void fail(TenonStatus status, const Parts&... parts) {
  throw Error(status, text(parts...));
}

/// The request is sound, but this plugin does not compute it.
template <class... Parts>
[[noreturn]] void decline(const Parts&... parts) {
  fail(TENON_DECLINED, parts...);
}

/// Throws TENON_INVALID_ARGUMENT unless `holds`.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) [[unlikely]] {
    fail(TENON_INVALID_ARGUMENT, parts...);
  }
}

/// Runs `body`, and turns whatever it throws into a status and a call of `report(message)`.
template <class Body, class Report>
TenonStatus guard(Body&& body, Report&& report) noexcept {
  try {
    body();
    return TENON_OK;
  } catch (const Error& error) {
    report(error.what());
    return error.status();
  } catch (const std::bad_alloc&) {
    report("the host is out of memory");
    return TENON_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    report(error.what());
    return TENON_INTERNAL;
  } catch (...) {
    report("an unknown exception was thrown");
    return TENON_INTERNAL;
  }
}

}  // namespace tenon::sdk
