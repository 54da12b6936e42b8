// The standard streams. Results go to standard output; notices and progress to standard error.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace tenon::host {

/// Makes a write to a closed pipe, or past the limit on a file's size, an error and not a signal.
/// A closed standard descriptor stays unusable, but no file that is opened can take its number.
void prepare_streams();
/// Throws if anything that was printed could not be written.
void flush_output();
/// Windows' editors put one at the start of a UTF-8 file.
std::string without_byte_order_mark(const std::string& text);
/// The next line of standard input, without a byte order mark or a CR. False at its end.
bool read_line(std::string& line);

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
