#include "support/binary_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/error.hpp"

namespace tenon::core {
namespace {

namespace fs = std::filesystem;

/// FNV-1a. It names a file and finds damage; the key itself is stored and compared.
uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) {
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }
  return hash;
}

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

}  // namespace

std::optional<std::string> BinaryCache::load(std::string_view key) const {
  if (folder_.empty()) {
    return std::nullopt;
  }
  const std::ifstream file(folder_ / text(checksum(key)), std::ios::binary);
  const std::string entry = (std::ostringstream() << file.rdbuf()).str();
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
  const int descriptor = mkstemp(partial.data());
  if (descriptor < 0) {
    return false;
  }
  const std::string entry = text(header(key, bytes), key, bytes);
  const bool whole = write(descriptor, entry.data(), entry.size()) == std::ssize(entry);
  if (close(descriptor) == 0 && whole &&
      rename(partial.c_str(), (folder_ / text(checksum(key))).c_str()) == 0) {
    return true;
  }
  unlink(partial.c_str());
  return false;
}

}  // namespace tenon::core
