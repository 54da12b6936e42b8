// Bytes kept on disk under a key. A damaged, missing or unwritable cache costs time and no more.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tenon::core {

/// One file an entry, written whole or not at all, so processes may share the folder.
class BinaryCache {
 public:
  /// With an empty path nothing is kept.
  explicit BinaryCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::optional<std::string> load(std::string_view key) const;
  /// Returns whether the entry was written.
  bool store(std::string_view key, std::string_view bytes) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace tenon::core
