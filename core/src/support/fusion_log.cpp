#include "support/fusion_log.hpp"

#include <cerrno>

#include "support/error.hpp"

namespace tenon::core {

FusionLog::FusionLog(const FusionSettings& settings, const Log& log)
    : settings_(settings), log_(log) {
  if (!wants(FusionLevel::Basic) || settings.log_file.empty()) {
    return;
  }
  file_ = {std::fopen(settings.log_file.c_str(), "ae"),
           [](std::FILE* file) { return std::fclose(file); }};
  if (!file_) {
    fail(TENON_BAD_FILE, "fusion.logger.file: cannot write ", settings.log_file.string(), ": ",
         std::generic_category().message(errno));
  }
}

void FusionLog::write(FusionLevel level, const std::string& line) const {
  if (!wants(level)) {
    return;
  }
  if (!file_ && !settings_.log_stderr) {
    log_.write(TENON_LOG_INFO, line);
  }
  // One call a line, so that the lines of several threads do not mix.
  for (std::FILE* target : {file_.get(), settings_.log_stderr ? stderr : nullptr}) {
    if (target != nullptr && std::fputs((line + "\n").c_str(), target) >= 0) {
      std::fflush(target);
    }
  }
}

}  // namespace tenon::core
