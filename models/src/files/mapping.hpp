// A read-only mapping that outlives damage to its file.
//
// Reading past the end of a file that was cut short raises SIGBUS, in whichever thread reads. While
// any mapping lives, a handler turns such a mapping into zeros and marks it, so that the reader
// finishes and its result can be thrown away. Every other SIGBUS goes to the earlier handler.
#pragma once

#include <atomic>
#include <csignal>
#include <string>

namespace tenon::models {

class Mapping {
 public:
  /// `version` names the file's present contents, or is empty. Throws std::system_error if the file
  /// cannot be mapped.
  Mapping(int descriptor, size_t size, std::string version);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::string_view bytes() const { return {static_cast<const char*>(start_), size_}; }
  /// The key of a constant that has these of its bytes: see TenonConstant. It may be empty.
  std::string key_of(std::string_view part) const;
  /// Whether a read failed, so that all bytes are zeros.
  bool faulted() const { return faulted_; }

 private:
  static void on_bus_error(int number, siginfo_t* info, void* context);
  static bool replace_with_zeros(const void* address);

  std::string version_;
  void* start_;
  size_t size_;
  std::atomic<bool> faulted_ = false;
  Mapping* next_ = nullptr;  // in the list of all, which the handler searches
};

}  // namespace tenon::models
