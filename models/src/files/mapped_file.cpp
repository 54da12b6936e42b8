#include "files/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.hpp"

namespace tenon::models {

MappedFile::MappedFile(const std::filesystem::path& path) : name_(path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    refuse(name_, "cannot be opened: ", std::generic_category().message(errno));
  }
  struct stat status{};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<size_t>(status.st_size);
  void* memory =
      regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
  const int cause = errno;
  close(descriptor);
  if (memory == MAP_FAILED) {
    refuse(name_, !regular    ? "is no regular file"
                  : size == 0 ? "the file is empty: download it again"
                              : "cannot be mapped: " + std::generic_category().message(cause));
  }
  mapping_ = std::shared_ptr<void>(memory, [size](void* start) { munmap(start, size); });
  bytes_ = {static_cast<const char*>(memory), size};
  if (bytes_.starts_with("version https://git-lfs")) {
    refuse(name_, "is a Git LFS pointer, not the file itself: run `git lfs pull`");
  }
}

std::string_view MappedFile::range(uint64_t start, uint64_t count, std::string_view what) const {
  if (start > bytes_.size() || count > bytes_.size() - start) {
    refuse(name_, "the file is cut short: it ends at byte ", bytes_.size(), ", inside ", what,
           "; download it again");
  }
  return bytes_.substr(start, count);
}

}  // namespace tenon::models
