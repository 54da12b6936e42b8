#include "log.hpp"

#include <nanobind/nanobind.h>

#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace tenon::python {
namespace {

struct Backlog {
  std::mutex mutex;
  std::vector<std::pair<TenonLogLevel, std::string>> lines;
};

/// It is never destroyed: a context may outlive the module's statics.
Backlog& backlog() {
  static auto* const only = new Backlog;
  return *only;
}

}  // namespace

void note_log(void* /*user*/, TenonLogLevel level, const char* message) noexcept try {
  const std::scoped_lock lock(backlog().mutex);
  backlog().lines.emplace_back(level, message);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the line is lost
}

void deliver_log() noexcept try {
  std::unique_lock lock(backlog().mutex);
  const auto lines = std::exchange(backlog().lines, {});
  lock.unlock();
  for (const auto& [level, line] : lines) {
    const nanobind::error_scope pending;
    constexpr int kLevelStep = 10;  // from logging.DEBUG on
    nanobind::module_::import_("logging").attr("getLogger")("tenon").attr("log")(
        kLevelStep * (1 + level - TENON_LOG_DEBUG),
        nanobind::bytes(line.c_str()).attr("decode")("utf-8", "replace"));
  }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the interpreter is ending
}

}  // namespace tenon::python
