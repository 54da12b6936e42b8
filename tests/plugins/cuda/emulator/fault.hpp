// How the emulator gives up on a module or a launch.
#pragma once

#include <cuda.h>

#include <sstream>
#include <string>

namespace tenon::emulator {

/// The driver's entry points print the message and return the result.
struct Fault {
  CUresult result;
  std::string message;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(CUresult result, Parts... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Fault{result, message.str()};
}

}  // namespace tenon::emulator
