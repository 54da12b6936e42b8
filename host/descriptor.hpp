// An open file, whose errors name it and their cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace tenon::host {

/// Throws "cannot write PATH: CAUSE", with the cause that errno holds.
[[noreturn]] void fail_to_write(const std::filesystem::path& path);

class Descriptor {
 public:
  /// It takes `flags` as open(2) does, and does not throw: errno has the cause of a failure.
  Descriptor(const std::filesystem::path& path, int flags);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }
  /// False, with the cause in errno, unless all is written.
  bool write(std::string_view bytes) const;

 private:
  int number_;
};

}  // namespace tenon::host
