#include "files/input_files.hpp"

#include <algorithm>
#include <utility>

#include "error.hpp"
#include "files/mapping.hpp"

namespace tenon::models {
namespace {

thread_local InputFiles* opening = nullptr;

}  // namespace

void InputFiles::open(const std::function<void()>& body) {
  InputFiles* const outer = std::exchange(opening, this);
  try {
    checked(body, true);
  } catch (...) {
    opening = outer;
    throw;
  }
  opening = outer;
  held_.clear();
}

void InputFiles::note(const std::filesystem::path& path, const struct stat& status,
                      const std::shared_ptr<const Mapping>& mapping) {
  if (opening != nullptr) {
    opening->files_.push_back({std::filesystem::absolute(path), status, mapping});
    opening->held_.push_back(mapping);
  }
}

std::vector<std::string> InputFiles::paths() const {
  std::vector<std::string> all;
  std::ranges::transform(files_, std::back_inserter(all), &File::path);
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

void InputFiles::checked(const std::function<void()>& body, bool by_name) const {
  try {
    body();
  } catch (...) {
    check(by_name);
    throw;
  }
  check(by_name);
}

void InputFiles::check(bool by_name) const {
  for (const auto& [path, then, weak] : files_) {
    const std::shared_ptr<const Mapping> mapping = weak.lock();
    if (!mapping && !by_name) {
      continue;
    }
    struct stat now{};
    const bool same_file =
        stat(path.c_str(), &now) == 0 && now.st_dev == then.st_dev && now.st_ino == then.st_ino;
    const bool written = now.st_size != then.st_size || now.st_mtim.tv_sec != then.st_mtim.tv_sec ||
                         now.st_mtim.tv_nsec != then.st_mtim.tv_nsec;
    if (same_file ? written : by_name) {
      refuse(path, "the file was ",
             !same_file                   ? "replaced or removed"
             : now.st_size < then.st_size ? "cut short"
                                          : "changed",
             " while it was in use: open it again once it is whole");
    }
    if (mapping && mapping->faulted()) {
      refuse(path, "a part of the file cannot be read: it was cut short, or its disk failed");
    }
  }
}

}  // namespace tenon::models
