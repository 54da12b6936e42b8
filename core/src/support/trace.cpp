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

}  // namespace

Trace::Trace(const std::filesystem::path& path) {
  if (path.empty()) {
    return;
  }
  file_.imbue(std::locale::classic());
  file_.open(path);
  if (!file_) {
    fail(TENON_BAD_FILE, "trace: cannot write ", path.string(), ": ",
         std::generic_category().message(errno));
  }
  file_ << std::fixed << std::setprecision(3)
        << R"([{"ph":"M","pid":1,"name":"process_name","args":{"name":"Tenon"}})";
}

Trace::~Trace() { file_ << "]\n"; }

std::string Trace::own_track() {
  return (std::ostringstream() << "host thread " << std::this_thread::get_id()).str();
}

void Trace::add(const std::string& track, std::string_view name, std::string_view detail,
                double start, double seconds) const {
  const std::scoped_lock lock(mutex_);
  const auto [entry, fresh] = tracks_.try_emplace(track, tracks_.size() + 1);
  const auto begin = [&](char phase, std::string_view title) {
    file_ << ",\n{\"ph\":\"" << phase << R"(","pid":1,"tid":)" << entry->second
          << ",\"name\":" << as_json_string(title);
  };
  if (fresh) {
    begin('M', "thread_name");
    file_ << R"(,"args":{"name":)" << as_json_string(track) << "}}";
  }
  begin('X', name);
  file_ << ",\"ts\":" << start * 1e6 << ",\"dur\":" << seconds * 1e6 << R"(,"args":{"detail":)"
        << as_json_string(detail) << "}}" << std::flush;
}

}  // namespace tenon::core
