#include "files/mapped_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "error.hpp"
#include "files/input_files.hpp"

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

/// A file's times advance in ticks, so a write in the tick of the last one leaves them as they are.
/// Once that tick is over, every write shows.
void wait_for_next_tick(const timespec& changed) {
  using namespace std::chrono;
  const milliseconds tick(changed.tv_nsec == 0 ? 2000 : 10);  // FAT's, or the kernel's longest
  const auto age = system_clock::now().time_since_epoch() - seconds(changed.tv_sec) -
                   nanoseconds(changed.tv_nsec);
  if (age >= age.zero() && age < tick) {
    std::this_thread::sleep_for(tick - age);
  }
}

/// Text that differs for another file, and for this one after a write. A program can set the time
/// of modification back, but not the time of change.
std::string version_of(const struct stat& status) {
  constexpr int64_t kSmallFile = 65536;  // the core identifies such tensors by their bytes
  if (status.st_size <= kSmallFile) {
    return "";
  }
  wait_for_next_tick(status.st_ctim);
  return text("file ", status.st_dev, " ", status.st_ino, " ", status.st_size, " ",
              status.st_mtim.tv_sec, ".", status.st_mtim.tv_nsec, " ", status.st_ctim.tv_sec, ".",
              status.st_ctim.tv_nsec);
}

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
    mapping = std::make_shared<Mapping>(file.descriptor, status.st_size, version_of(status));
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
