#include "console.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace tenon::host {

void prepare_streams() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) {
      open("/", O_PATH);  // it takes the lowest free number, and can be neither read nor written
    }
  }
}

void flush_output() {
  errno = 0;
  if (!std::cout.flush()) {
    throw std::runtime_error("cannot write to standard output: " +
                             (errno != 0 ? std::generic_category().message(errno)
                                         : "it is closed, or its disk is full"));
  }
}

std::string without_byte_order_mark(const std::string& text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

bool read_line(std::string& line) {
  const bool more = static_cast<bool>(std::getline(std::cin, line));
  if (std::ferror(stdin) != 0) {
    throw std::runtime_error("cannot read standard input: " +
                             std::generic_category().message(errno));
  }
  line = without_byte_order_mark(line);
  line.erase(line.find_last_not_of('\r') + 1);
  return more;
}

void notice(const std::string& message) {
  std::string line = message;
  // It may quote a file, whose bytes must not steer the terminal.
  std::ranges::replace_if(line, [](unsigned char each) { return each < ' ' || each == 0x7f; }, ' ');
  std::cerr << "tenon: " + line + '\n';  // in one piece, since several threads may write
}

std::string fixed(double value, int decimals) {
  return (std::ostringstream() << std::fixed << std::setprecision(decimals) << value).str();
}

std::string size_text(double bytes) {
  constexpr std::array kUnits{" B", " kB", " MB", " GB", " TB"};
  size_t unit = 0;
  for (; bytes >= 1000 && unit + 1 < kUnits.size(); ++unit) {
    bytes /= 1000;
  }
  return fixed(bytes, unit == 0 ? 0 : 1) + kUnits[unit];
}

Progress::Progress(std::string label, uint64_t total_bytes, bool shown)
    : label_(std::move(label)), total_(total_bytes), draws_(shown && isatty(STDERR_FILENO) != 0) {
  if (shown && !draws_) {
    notice(label_ + " (" + size_text(static_cast<double>(total_)) + ")");
  }
}

Progress::Progress(std::string label)
    : label_(std::move(label)), total_(0), draws_(isatty(STDERR_FILENO) != 0) {
  if (draws_) {
    draw(0, 1, "");
  } else {
    notice(label_);
  }
}

Progress::~Progress() {
  if (draws_) {
    std::cerr << "\r\033[K";
  }
}

void Progress::draw(uint64_t done, uint64_t total, const std::string& amount) const {
  constexpr uint64_t kWidth = 24;
  const uint64_t filled = std::min(done * kWidth / std::max<uint64_t>(total, 1), kWidth);
  std::cerr << "\r\033[K" << label_ << " [" << std::string(filled, '#')
            << std::string(kWidth - filled, '-') << "] " << amount;
}

void Progress::update(uint64_t done_bytes) {
  if (draws_ && since_drawn_.seconds() >= 0.1) {
    since_drawn_ = {};
    draw(done_bytes, total_,
         size_text(static_cast<double>(done_bytes)) + " of " +
             size_text(static_cast<double>(total_)));
  }
}

void Progress::step(uint64_t done, uint64_t total) {
  if (draws_) {
    draw(done, total, std::to_string(done) + " of " + std::to_string(total));
  }
}

}  // namespace tenon::host
