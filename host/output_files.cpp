#include "output_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "descriptor.hpp"
#include "environment.hpp"

namespace tenon::host {
namespace {

namespace fs = std::filesystem;

bool same_file(const fs::path& one, const fs::path& other) {
  std::error_code absent;
  return fs::equivalent(one, other, absent);
}

/// The library locks a trace or a log while it writes that, wherever its name was set.
bool is_being_written(const fs::path& path) {
  if (std::error_code absent; !fs::is_regular_file(path, absent)) {
    return false;
  }
  const Descriptor file(path, O_RDONLY);
  struct flock whole{};
  whole.l_type = F_RDLCK;
  return file && fcntl(file.number(), F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

/// It also follows a link to a file that does not exist yet.
fs::path link_target(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path); ++links) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  return fs::weakly_canonical(fs::absolute(path));
}

[[noreturn]] void refuse_output(const fs::path& path, const std::string& cause) {
  throw std::runtime_error("cannot write " + path.string() + ": " + cause + "; name another file");
}

}  // namespace

void require_no_input(const fs::path& output, std::vector<std::string> inputs) {
  inputs.push_back(settings_file());
  inputs.push_back(hub_token_file());
  for (const std::string& input : inputs) {
    if (same_file(input, output)) {
      refuse_output(output, "this command also uses it as " + input);
    }
  }
  if (is_being_written(output)) {
    refuse_output(output, "it is being written already, as a trace or a log is");
  }
}

OutputFiles::~OutputFiles() {
  for (const File& file : files_) {
    unlink(file.partial.c_str());
  }
}

size_t OutputFiles::add(const fs::path& path) {
  require_no_input(path, inputs_);
  if (path.empty() || fs::is_directory(path)) {
    refuse_output(path, path.empty() ? "the name is empty" : "it is a folder");
  }
  const bool direct =
      fs::exists(path) && (!fs::is_regular_file(path) || same_file(path, "/dev/stdout"));
  const fs::path target = direct ? fs::path() : link_target(path);
  if (const auto other = std::ranges::find(files_, target, &File::target);
      !direct && other != files_.end()) {
    refuse_output(path, "it is also the output " + other->path.string());
  }
  if (access((direct ? path : target.parent_path()).c_str(), W_OK) != 0) {
    fail_to_write(path);
  }
  files_.push_back({path, target});
  return files_.size() - 1;
}

void OutputFiles::write(size_t number, std::initializer_list<std::string_view> pieces) {
  File& file = files_[number];
  const bool direct = file.target.empty();
  const fs::path name =
      direct ? file.path
             : file.target.parent_path() / (".partial-" + std::to_string(std::random_device()()));
  const Descriptor opened(name, O_WRONLY | (direct ? O_APPEND : O_CREAT | O_EXCL));
  if (!opened) {
    fail_to_write(file.path);
  }
  file.partial = direct ? "" : name;
  if (struct stat earlier{}; !direct && stat(file.target.c_str(), &earlier) == 0) {
    fchmod(opened.number(), earlier.st_mode & ACCESSPERMS);  // not every disk has permissions
  }
  if (!std::ranges::all_of(pieces, [&](std::string_view each) { return opened.write(each); }) ||
      (!direct && fsync(opened.number()) != 0)) {
    fail_to_write(file.path);
  }
}

void OutputFiles::commit() {
  for (File& file : files_) {
    if (!file.partial.empty() && rename(file.partial.c_str(), file.target.c_str()) != 0) {
      fail_to_write(file.path);
    }
    file.partial.clear();
  }
}

}  // namespace tenon::host
