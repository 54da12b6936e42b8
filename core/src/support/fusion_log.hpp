// What streams say about their searches, for whoever asks for it in the settings.
#pragma once

#include <optional>

#include "support/log.hpp"
#include "support/output_file.hpp"
#include "support/settings.hpp"

namespace tenon::core {

class FusionLog {
 public:
  /// Both outlive it. It throws if the file cannot be opened.
  FusionLog(const FusionSettings& settings, const Log& log);

  bool wants(FusionLevel level) const { return settings_.log_level >= level; }
  /// To the file and to standard error, as the settings say; with neither, to the runtime's log.
  void write(FusionLevel level, const std::string& line) const;

 private:
  const FusionSettings& settings_;
  const Log& log_;
  std::optional<OutputFile> file_;
};

}  // namespace tenon::core
