// The files that a model was read from. Another program may change one at any time, so what is
// read through a mapping counts only if the file is still the same afterwards.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace tenon::models {

class Mapping;

class InputFiles {
 public:
  /// Calls `body`, notes each file that it maps, and refuses a file that changed meanwhile.
  void open(const std::function<void()>& body);
  /// Called for each new mapping. It counts for the `open` that this thread is in, if any.
  static void note(const std::filesystem::path& path, const struct stat& status,
                   const std::shared_ptr<const Mapping>& mapping);

  /// Calls `body`, and then refuses a mapped file that has changed since it was opened, whatever
  /// `body` threw. A file that lost its name to another is still whole.
  template <class Body>
  auto read(Body&& body) const {
    std::optional<decltype(body())> result;
    checked([&] { result.emplace(body()); }, false);
    return std::move(*result);
  }
  /// For a reader that opens the files again: it also refuses one that was replaced or removed.
  void require_same() const { check(true); }

  /// They are absolute.
  std::vector<std::string> paths() const;

 private:
  struct File {
    std::filesystem::path path;
    struct stat status;
    std::weak_ptr<const Mapping> mapping;
  };

  void checked(const std::function<void()>& body, bool by_name) const;
  void check(bool by_name) const;

  std::vector<File> files_;
  std::vector<std::shared_ptr<const Mapping>> held_;  // during `open`, so that no fault is missed
};

}  // namespace tenon::models
