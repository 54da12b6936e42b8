#include "descriptor.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace tenon::host {

void fail_to_write(const std::filesystem::path& path) {
  const std::string cause = std::generic_category().message(errno);
  throw std::runtime_error("cannot write " + path.string() + ": " + cause);
}

Descriptor::Descriptor(const std::filesystem::path& path, int flags)
    : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}

Descriptor::~Descriptor() {
  if (number_ >= 0) {
    close(number_);
  }
}

bool Descriptor::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t done = ::write(number_, bytes.data(), bytes.size());
    if (done < 0 && errno != EINTR) {
      return false;
    }
    bytes.remove_prefix(std::max<ssize_t>(done, 0));
  }
  return true;
}

}  // namespace tenon::host
