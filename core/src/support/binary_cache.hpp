// Bytes kept on disk under a key. A damaged, missing or unwritable cache costs time and no more.
#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tenon::core {

/// FNV-1a: it names a file and finds damage, and is no defence against a forger.
uint64_t checksum(std::string_view bytes);
/// Empty if it cannot be read, or is no regular file of at most 1 GiB.
std::string read_file(const std::filesystem::path& path);

/// One file an entry, written whole or not at all, so processes may share the folder.
class BinaryCache {
 public:
  /// With an empty path nothing is kept. Past `limit` bytes, the entries that have lain unread
  /// longest are removed.
  explicit BinaryCache(std::filesystem::path folder, uint64_t limit = UINT64_MAX)
      : folder_(std::move(folder)), limit_(limit) {}

  std::optional<std::string> load(std::string_view key) const;
  /// Returns whether the entry was written.
  bool store(std::string_view key, std::string_view bytes) const;

  /// The key of one that is damaged is empty.
  struct Entry {
    std::filesystem::path path;
    uint64_t bytes = 0;
    std::string key{};
    std::string content{};
  };
  std::vector<Entry> entries() const;
  /// Removes only the files that a cache writes.
  void clear() const;

 private:
  void trim() const;

  std::filesystem::path folder_;
  uint64_t limit_;
  mutable std::atomic<uint64_t> stored_ = 0;  // bytes, by this object
};

}  // namespace tenon::core
