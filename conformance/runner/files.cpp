#include "runner/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <map>
#include <set>

namespace tenon::conformance {
namespace {

namespace fs = std::filesystem;

/// It also follows a link to a file that does not exist yet.
fs::path link_target(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path); ++links) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  return fs::weakly_canonical(fs::absolute(path));
}

[[noreturn]] void refuse_report(const std::string& path, const std::string& cause) {
  throw std::runtime_error(sdk::text("cannot write the report ", path, ": ", cause));
}

}  // namespace

bool is_stream(const fs::path& path) {
  return fs::exists(path) && (!fs::is_regular_file(path) || path.parent_path() == "/dev" ||
                              path.parent_path() == "/dev/fd");
}

void prepare_streams() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) {
      open("/", O_PATH);  // it takes the lowest free number, and can be neither read nor written
    }
  }
}

void require_free_names(const std::vector<std::string>& paths, const Target& target) {
  std::map<fs::path, std::string> taken{{target.plugin, "the plugin"},
                                        {"/dev/stdout", "standard output"}};
  for (const auto& [name, value] : target.settings) {
    taken[value] = "the setting " + name;
  }
  std::set<fs::path> targets;
  for (const std::string& path : paths) {
    if (path.empty() || is_stream(path)) {
      continue;
    }
    for (const auto& [other, name] : taken) {
      if (std::error_code absent; fs::equivalent(path, other, absent)) {
        refuse_report(path, "it is the file of " + name + "; name another");
      }
    }
    if (!targets.insert(link_target(path)).second) {
      refuse_report(path, "another report goes there too; name another file");
    }
    if (access(link_target(path).parent_path().c_str(), W_OK) != 0) {
      refuse_report(path, std::generic_category().message(errno));
    }
  }
}

void save(const std::vector<std::pair<std::string, std::string>>& reports) {
  std::map<fs::path, fs::path> partials;  // by their targets
  for (const auto& [path, content] : reports) {
    if (path.empty()) {
      continue;
    }
    std::ofstream file;
    if (is_stream(path)) {
      file.open(path, std::ios::app);
    } else {
      const fs::path target = link_target(path);
      file.open(partials[target] = sdk::text(target.string(), ".partial-", getpid()));
    }
    file << content;
    file.close();
    if (!file) {
      const std::string cause = std::generic_category().message(errno);
      for (const auto& [target, partial] : partials) {
        unlink(partial.c_str());
      }
      refuse_report(path, cause);
    }
  }
  for (const auto& [target, partial] : partials) {
    fs::rename(partial, target);
  }
}

}  // namespace tenon::conformance
