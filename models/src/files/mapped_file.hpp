// A file, mapped into memory for reading.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "files/mapping.hpp"

namespace tenon::models {

/// Read it within InputFiles' `open` or `read`, which notice if the file changes.
class MappedFile {
 public:
  /// Refuses a file that is missing or empty, or that is a Git LFS pointer.
  explicit MappedFile(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  std::string_view bytes() const { return bytes_; }
  /// Keeps the mapping alive.
  const std::shared_ptr<const Mapping>& owner() const { return mapping_; }
  /// Refuses a range that leaves the file, as a sign that it was cut short in `what`.
  std::string_view range(uint64_t start, uint64_t count, std::string_view what) const;

 private:
  std::string name_;
  std::shared_ptr<const Mapping> mapping_;
  std::string_view bytes_;
};

}  // namespace tenon::models
