// Standard error: notices, progress and sizes as people read them. Results go to standard output.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace tenon::host {

void notice(const std::string& message);
std::string fixed(double value, int decimals);
/// "269.1 MB"
std::string size_text(double bytes);

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// A bar on a terminal, and elsewhere one line at the start.
class Progress {
 public:
  Progress(std::string label, uint64_t total_bytes, bool shown = true);
  /// For work that is counted in steps.
  explicit Progress(std::string label);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(uint64_t done_bytes);
  void step(uint64_t done, uint64_t total);

 private:
  void draw(uint64_t done, uint64_t total, const std::string& amount) const;
  std::string label_;
  uint64_t total_;
  bool draws_;
  Stopwatch since_drawn_;
};

}  // namespace tenon::host
