// Bytes kept on disk under a key. A damaged, missing or unwritable cache costs time and no more.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tenon::core {

/// FNV-1a: it names a file and finds damage, and is no defence against a forger.
uint64_t checksum(std::string_view bytes);
/// Empty if it cannot be read.
std::string read_file(const std::filesystem::path& path);

/// One file an entry, written whole or not at all, so processes may share the folder.
class BinaryCache {
 public:
  /// With an empty path nothing is kept.
  explicit BinaryCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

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
  std::filesystem::path folder_;
};

}  // namespace tenon::core
