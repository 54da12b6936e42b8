// A shared library that is opened at run time, so that its absence is a reason and not a crash.
#pragma once

#include <string>

namespace tenon::vulkan {

/// It is never closed: drivers leave threads and exit handlers behind.
class Library {
 public:
  /// Looks on the library path, beside libtenon, and among the install's fallbacks.
  /// `names` are alternatives between spaces. Throws TENON_UNAVAILABLE with the `cure`.
  Library(std::string_view names, std::string_view cure);

  template <class Pointer>
  Pointer function(const char* name) const {
    return reinterpret_cast<Pointer>(symbol(name));
  }

  /// The size and time of its file, which stand in for a version.
  std::string identity() const;

 private:
  void* symbol(const char* name) const;

  void* handle_ = nullptr;
};

}  // namespace tenon::vulkan
