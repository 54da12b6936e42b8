// A timeline in Chrome's trace format, which Perfetto opens.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>

#include "support/output_file.hpp"
#include "support/settings.hpp"

namespace tenon::core {

/// Thread-safe. Each span is written as it ends, and viewers take a file that stops after any.
class Trace {
 public:
  /// Without `trace_file` it keeps none.
  explicit Trace(const Settings& settings);
  ~Trace();

  explicit operator bool() const { return file_.has_value(); }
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
  std::optional<OutputFile> file_;
  mutable std::map<std::string, size_t> tracks_;
};

}  // namespace tenon::core
