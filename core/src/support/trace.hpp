// A timeline in Chrome's trace format, which Perfetto opens.
#pragma once

#include <chrono>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>

namespace tenon::core {

/// Thread-safe. Each span is written as it ends, and viewers take a file that stops after any.
class Trace {
 public:
  /// An empty path keeps none.
  explicit Trace(const std::filesystem::path& path);
  ~Trace();

  explicit operator bool() const { return file_.is_open(); }
  /// In seconds since the trace began.
  double now() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  void add(const std::string& track, std::string_view name, std::string_view detail, double start,
           double seconds) const;

  /// Calls `work`, as a span on this thread's track.
  template <class Work>
  void span(std::string_view name, std::string_view detail, Work&& work) const {
    const double start = now();
    work();
    if (*this) {
      add(own_track(), name, detail, start, now() - start);
    }
  }

 private:
  static std::string own_track();

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  mutable std::mutex mutex_;
  mutable std::ofstream file_;
  mutable std::map<std::string, size_t> tracks_;
};

}  // namespace tenon::core
