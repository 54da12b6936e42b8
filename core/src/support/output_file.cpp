#include "support/output_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <utility>

#include "support/error.hpp"

namespace tenon::core {

OutputFile::OutputFile(std::string kind, std::filesystem::path path,
                       bool (*is_own)(std::string_view))
    : kind_(std::move(kind)), path_(std::move(path)) {
  if (std::error_code absent; std::filesystem::is_regular_file(path_, absent)) {
    was_empty_ = std::filesystem::is_empty(path_, absent);
    std::array<char, 128> start{};
    std::ifstream(path_, std::ios::binary).read(start.data(), start.size() - 1);
    if (!was_empty_ && !is_own(start.data())) {
      fail(TENON_BAD_FILE, "cannot write the ", kind_, " to ", path_.string(),
           ": it holds something else, which would be lost; name another file");
    }
  }
  const int opened = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (opened < 0) {
    fail_to_write();
  }
  // In the place of a closed standard descriptor, it would get all that the application prints.
  descriptor_ = fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(opened);
  if (descriptor_ < 0) {
    fail_to_write();
  }
  // The lock tells the `tenon` program not to put a result in this file's place. Another runtime
  // may hold it already.
  struct flock whole{};
  whole.l_type = F_WRLCK;
  fcntl(descriptor_, F_OFD_SETLK, &whole);
}

OutputFile::~OutputFile() { close(descriptor_); }

void OutputFile::fail_to_write() const {
  const std::string cause = std::generic_category().message(errno);
  fail(TENON_BAD_FILE, "cannot write the ", kind_, " to ", path_.string(), ": ", cause);
}

void OutputFile::clear() const {
  if (!was_empty_ && ftruncate(descriptor_, 0) != 0) {
    fail_to_write();
  }
}

void OutputFile::append(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t done = write(descriptor_, bytes.data(), bytes.size());
    if (done < 0 && errno != EINTR) {
      fail_to_write();
    }
    bytes.remove_prefix(std::max<ssize_t>(done, 0));
  }
}

}  // namespace tenon::core
