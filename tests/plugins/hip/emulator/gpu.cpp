#include "gpu.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace tenon::emulator {

std::string variable(const std::string& name, const char* otherwise) {
  const char* value = std::getenv(("TENON_TEST_HIP_" + name).c_str());
  return value != nullptr ? value : otherwise;
}

std::string architecture() { return variable("ARCHITECTURE", "gfx942"); }

unsigned plane_width() {
  static const unsigned width = architecture().starts_with("gfx9") ? 64 : 32;
  return width;
}

std::string write_new_file(const std::string& prefix, std::string_view bytes) {
  std::string path = prefix + "XXXXXX";
  const int file = mkstemp(path.data());
  if (file < 0 || write(file, bytes.data(), bytes.size()) != std::ssize(bytes)) {
    std::perror(path.c_str());
    std::abort();
  }
  close(file);
  return path;
}

std::string temporary_prefix() {
  const char* folder = std::getenv("TMPDIR");
  return std::string(folder != nullptr ? folder : "/tmp") + "/tenon-emulator-";
}

}  // namespace tenon::emulator
