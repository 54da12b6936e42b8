// A file that a setting names for the runtime to write as it goes: the trace, or the fusion log.
#pragma once

#include <filesystem>
#include <string>

namespace tenon::core {

/// The runtime cannot know which files the application reads. So it writes only to a file that is
/// new, empty or of the same kind. A name that is mistyped, as in `run a.gguf --trace a.gguf`, then
/// destroys no model.
class OutputFile {
 public:
  /// `kind` names it in errors, and `is_own` tells from a file's start whether it is of that kind.
  OutputFile(std::string kind, std::filesystem::path path, bool (*is_own)(std::string_view start));
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void clear() const;
  /// In one call where it can, so that what several threads append does not mix.
  void append(std::string_view bytes) const;

 private:
  [[noreturn]] void fail_to_write() const;

  std::string kind_;
  std::filesystem::path path_;
  bool was_empty_ = true;
  int descriptor_ = -1;
};

}  // namespace tenon::core
