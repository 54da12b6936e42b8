#include "hub/name.hpp"

#include <algorithm>
#include <stdexcept>

#include "environment.hpp"

namespace tenon::host {
namespace {

[[noreturn]] void refuse_name(std::string name, std::string_view kind) {
  std::ranges::replace(name, '\0', ' ');
  throw std::runtime_error(std::string("\"").append(name).append("\" is no valid ").append(kind));
}

/// Removes and returns what stands before the first of `stops`, searching from `start`.
std::string take_until(std::string& rest, std::string_view stops, size_t start = 0) {
  std::string taken = rest.substr(0, rest.find_first_of(stops, start));
  rest.erase(0, taken.size());
  return taken;
}

bool take_mark(std::string& rest, char mark) {
  const bool found = rest.starts_with(mark);
  rest.erase(0, found ? 1 : 0);
  return found;
}

/// A slash ends it, but for those of refs/KIND/NAME. Any other is written %2F, as in the hub's
/// URLs.
std::string take_revision(std::string& rest) {
  const size_t name = rest.starts_with("refs/") ? rest.find('/', 5) + 1 : 0;
  std::string revision = take_until(rest, "/:", name);
  for (size_t at = 0; (at = lower_case(revision).find("%2f")) != std::string::npos;) {
    revision.replace(at, 3, "/");
  }
  return revision;
}

bool is_repository(const std::string& id) {
  const auto plain = [](unsigned char each) {
    return std::isalnum(each) != 0 || each == '.' || each == '_' || each == '-' || each == '/';
  };
  // In the cache, "--" stands for the slash.
  return std::ranges::all_of(id, plain) && id.find("--") == std::string::npos;
}

}  // namespace

const std::string& checked_path(const std::string& name, std::string_view kind) {
  const std::string parts = '/' + name + '/';
  const auto holds = [&](const char* part) { return parts.find(part) != std::string::npos; };
  const auto control = [](unsigned char each) { return each < ' ' || each == 0x7f; };
  if (holds("//") || holds("/./") || holds("/../") || holds("\\") ||
      std::ranges::any_of(name, control)) {
    refuse_name(name, kind);
  }
  return name;
}

const std::string& checked_name(const std::string& name, std::string_view kind) {
  if (name.find('/') != std::string::npos) {
    refuse_name(name, kind);
  }
  return checked_path(name, kind);
}

HubName::HubName(const std::string& model) : text(model) {
  std::string rest = model.substr(std::string_view("hf:").size());
  const size_t slash = rest.find('/');
  if (slash == std::string::npos || slash == 0 || slash + 1 == rest.size()) {
    throw std::runtime_error(model + ": a model on the hub is hf:owner/name");
  }
  repository = take_until(rest, "/@:", slash + 1);
  if (!is_repository(checked_path(repository, "repository"))) {
    refuse_name(repository, "repository");
  }
  while (!rest.empty()) {
    if (take_mark(rest, '@')) {
      revision = take_revision(rest);
      checked_path(revision, "revision");
    } else if (take_mark(rest, ':')) {
      quantization = take_until(rest, "/@");
      checked_name(quantization, "quantization");
    } else if (take_mark(rest, '/')) {
      // A colon in a file's name is followed by its extension, and a quantization has none.
      path = take_until(rest, ":", rest.find_last_of("./") + 1);
      path.erase(path.find_last_not_of('/') + 1);
    } else {
      refuse_name(model, "name of a model");
    }
  }
  if (!path.empty()) {
    checked_path(path, "file name");
  }
}

}  // namespace tenon::host
