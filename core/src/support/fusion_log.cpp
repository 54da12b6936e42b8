#include "support/fusion_log.hpp"

#include <cstdio>

namespace tenon::core {

FusionLog::FusionLog(const FusionSettings& settings, const Log& log)
    : settings_(settings), log_(log) {
  if (!wants(FusionLevel::Basic) || settings.log_file.empty()) {
    return;
  }
  // Each line of a log starts with a word and a colon.
  file_.emplace("fusion log", settings.log_file, [](std::string_view start) {
    const size_t end = start.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
    return end != std::string_view::npos && start.substr(end).starts_with(": ");
  });
}

void FusionLog::write(FusionLevel level, const std::string& line) const {
  if (!wants(level)) {
    return;
  }
  if (!file_ && !settings_.log_stderr) {
    log_.write(TENON_LOG_INFO, line);
  }
  // One call a line, so that the lines of several threads do not mix.
  if (file_) {
    file_->append(line + "\n");
  }
  if (settings_.log_stderr) {
    std::fputs((line + "\n").c_str(), stderr);
  }
}

}  // namespace tenon::core
