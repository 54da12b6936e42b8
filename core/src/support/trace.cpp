#include "support/trace.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <thread>

#include "support/error.hpp"

namespace tenon::core {
namespace {

/// A plugin's text may be any bytes.
auto as_json_string(std::string_view words) {
  std::string printable(words);
  std::ranges::replace_if(
      printable, [](unsigned char each) { return each < ' ' || each > '~'; }, '?');
  return (std::ostringstream() << std::quoted(printable)).str();
}

constexpr std::string_view kFirstEvent =
    R"([{"ph":"M","pid":1,"name":"process_name","args":{"name":"Tenon"}})";

/// A trace is one JSON value, so it cannot share its file. A name such as /dev/stdout asks to.
void require_own_file(const Settings& settings) {
  const std::filesystem::path& path = settings.trace_file;
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent) || path.parent_path() == "/dev" ||
      path.parent_path() == "/dev/fd") {
    return;
  }
  for (const auto& [other, name] : {std::pair(settings.fusion.log_file, "the fusion log"),
                                    {"/dev/stdout", "standard output"},
                                    {"/dev/stderr", "standard error"}}) {
    if (std::filesystem::equivalent(path, other, absent)) {
      fail(TENON_BAD_FILE, "cannot write the trace to ", path.string(), ": ", name,
           " goes there too; name another file");
    }
  }
}

}  // namespace

Trace::Trace(const Settings& settings) {
  if (settings.trace_file.empty()) {
    return;
  }
  require_own_file(settings);
  file_.emplace("trace", settings.trace_file,
                [](std::string_view start) { return start.starts_with(kFirstEvent); });
  file_->clear();
  file_->append(kFirstEvent);
}

Trace::~Trace() {
  if (file_) {
    // Viewers do without the bracket, so a failure here loses nothing.
    sdk::guard([&] { file_->append("]\n"); }, [](const char*) {});
  }
}

std::string Trace::own_track() {
  return (std::ostringstream() << "host thread " << std::this_thread::get_id()).str();
}

void Trace::add(const std::string& track, std::string_view name, std::string_view detail,
                double start, double seconds) const {
  const std::scoped_lock lock(mutex_);
  const auto [entry, fresh] = tracks_.try_emplace(track, tracks_.size() + 1);
  std::ostringstream events;
  events.imbue(std::locale::classic());
  events << std::fixed << std::setprecision(3);
  const auto begin = [&](char phase, std::string_view title) {
    events << ",\n{\"ph\":\"" << phase << R"(","pid":1,"tid":)" << entry->second
           << ",\"name\":" << as_json_string(title);
  };
  if (fresh) {
    begin('M', "thread_name");
    events << R"(,"args":{"name":)" << as_json_string(track) << "}}";
  }
  begin('X', name);
  events << ",\"ts\":" << start * 1e6 << ",\"dur\":" << seconds * 1e6 << R"(,"args":{"detail":)"
         << as_json_string(detail) << "}}";
  if (file_) {
    file_->append(events.view());
  }
}

}  // namespace tenon::core
