#include "files/mapped_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.hpp"
#include "files/input_files.hpp"
#include "files/mapping.hpp"

namespace tenon::models {
namespace {

struct OpenFile {
  explicit OpenFile(const std::filesystem::path& path)
      : descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor < 0) {
      refuse(path, "cannot be opened: ", std::generic_category().message(errno));
    }
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor); }

  int descriptor;
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) : name_(path) {
  const OpenFile file(path);
  struct stat status{};
  if (fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    refuse(name_, "is no regular file");
  }
  if (status.st_size == 0) {
    refuse(name_, "the file is empty: download it again");
  }
  std::shared_ptr<const Mapping> mapping;
  try {
    mapping = std::make_shared<Mapping>(file.descriptor, status.st_size);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::not_enough_memory) {
      throw Error(TENON_OUT_OF_MEMORY,
                  text(name_, ": the host is out of memory: there is no address space to map its ",
                       status.st_size, " bytes"));
    }
    refuse(name_, "cannot be mapped: ", error.code().message());
  }
  InputFiles::note(path, status, mapping);
  mapping_ = mapping;
  bytes_ = mapping->bytes();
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
