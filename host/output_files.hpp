// The files that a command writes. None replaces an input, and none takes its name before all are
// whole.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tenon::host {

/// Throws if `output` is, under any name, one of `inputs`, the settings file or the hub's token,
/// or if a trace or a log is being written to it.
void require_no_input(const std::filesystem::path& output, std::vector<std::string> inputs);

class OutputFiles {
 public:
  explicit OutputFiles(std::vector<std::string> inputs = {}) : inputs_(std::move(inputs)) {}
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  /// Removes what was not committed.
  ~OutputFiles();

  /// Refuses a name that is an input or another output, or that cannot be written. It is for use
  /// before the work, and returns the file's number.
  size_t add(const std::filesystem::path& path);
  /// A pipe, a device or standard output gets the bytes at once.
  void write(size_t number, std::initializer_list<std::string_view> pieces);
  void commit();

 private:
  struct File {
    std::filesystem::path path;
    std::filesystem::path target;  // where its links lead; empty if it is written directly
    std::string partial{};
  };

  std::vector<std::string> inputs_;
  std::vector<File> files_;
};

}  // namespace tenon::host
