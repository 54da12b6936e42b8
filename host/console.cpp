#include "console.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace tenon::host {

void notice(const std::string& message) {
  std::string line = message;
  // It may quote a file, whose bytes must not steer the terminal.
  std::ranges::replace_if(line, [](unsigned char each) { return each < ' ' || each == 0x7f; }, ' ');
  std::cerr << "tenon: " << line << '\n';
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
