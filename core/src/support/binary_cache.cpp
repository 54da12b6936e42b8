#include "support/binary_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "support/error.hpp"

namespace tenon::core {
namespace {

namespace fs = std::filesystem;

/// An entry is this line, the key and the bytes.
std::string header(std::string_view key, std::string_view bytes) {
  return text("tenon-cache 1 ", key.size(), " ", bytes.size(), " ", checksum(bytes), "\n");
}

/// What is cached is code that will run, so only its user may touch it.
void create_private_folders(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::exists(folder, ignored) && folder.has_relative_path()) {
    create_private_folders(folder.parent_path());
    mkdir(folder.c_str(), S_IRWXU);
  }
}

std::vector<fs::path> files_of(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::directory_entry& each : fs::directory_iterator(folder, absent)) {
    const std::string name = each.path().filename();
    if (each.is_regular_file(absent) &&
        (name.starts_with("partial-") ||
         name.find_first_not_of("0123456789") == std::string::npos)) {
      files.push_back(each.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) {
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }
  return hash;
}

std::string read_file(const fs::path& path) {
  constexpr uint64_t kLargestFile = 1 << 30;
  if (std::error_code unreadable; fs::file_size(path, unreadable) > kLargestFile) {
    return "";
  }
  const std::ifstream file(path, std::ios::binary);
  return (std::ostringstream() << file.rdbuf()).str();
}

std::vector<BinaryCache::Entry> BinaryCache::entries() const {
  std::vector<Entry> all;
  for (const fs::path& path : files_of(folder_)) {
    const std::string stored = read_file(path);
    Entry& entry = all.emplace_back(Entry{path, stored.size()});
    std::string word;
    size_t key_bytes = 0;
    std::istringstream(stored.substr(0, stored.find('\n'))) >> word >> word >> key_bytes;
    const std::string key = stored.substr(stored.find('\n') + 1, key_bytes);
    if (std::optional<std::string> content = load(key);
        content && path.filename() == text(checksum(key))) {
      entry.key = key;
      entry.content = std::move(*content);
    }
  }
  return all;
}

void BinaryCache::clear() const {
  for (const fs::path& path : files_of(folder_)) {
    if (std::error_code error; !fs::remove(path, error) && error) {
      fail(TENON_BAD_FILE, "cannot remove ", path.string(), ": ", error.message());
    }
  }
}

void BinaryCache::trim() const {
  std::multimap<time_t, std::pair<fs::path, uint64_t>> by_use;
  uint64_t total = 0;
  for (const fs::path& path : files_of(folder_)) {
    if (struct stat status{}; stat(path.c_str(), &status) == 0) {
      by_use.insert({std::max(status.st_atime, status.st_mtime), {path, status.st_size}});
      total += status.st_size;
    }
  }
  for (auto each = by_use.begin(); total > limit_; ++each) {
    unlink(each->second.first.c_str());
    total -= each->second.second;
  }
}

std::optional<std::string> BinaryCache::load(std::string_view key) const {
  if (folder_.empty()) {
    return std::nullopt;
  }
  const std::string entry = read_file(folder_ / text(checksum(key)));
  const size_t start = entry.find('\n') + 1;
  if (start == 0 || entry.compare(start, key.size(), key) != 0) {
    return std::nullopt;
  }
  std::string bytes = entry.substr(start + key.size());
  return entry.starts_with(header(key, bytes)) ? std::optional(std::move(bytes)) : std::nullopt;
}

bool BinaryCache::store(std::string_view key, std::string_view bytes) const {
  if (folder_.empty()) {
    return false;
  }
  create_private_folders(folder_);
  std::string partial = (folder_ / "partial-XXXXXX").string();
  const int descriptor = mkostemp(partial.data(), O_CLOEXEC);
  if (descriptor < 0) {
    return false;
  }
  const std::string entry = text(header(key, bytes), key, bytes);
  const bool whole = write(descriptor, entry.data(), entry.size()) == std::ssize(entry);
  if (close(descriptor) == 0 && whole &&
      rename(partial.c_str(), (folder_ / text(checksum(key))).c_str()) == 0) {
    // Looking at every file is slow: it is done once in a process, and after each eighth of the
    // limit.
    const uint64_t before = stored_.fetch_add(entry.size());
    const uint64_t step = limit_ / 8 + 1;
    if (limit_ != UINT64_MAX && (before == 0 || before / step != (before + entry.size()) / step)) {
      trim();
    }
    return true;
  }
  unlink(partial.c_str());
  return false;
}

}  // namespace tenon::core
