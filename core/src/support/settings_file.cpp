// tenon.toml.
#include <toml++/toml.h>

#include <charconv>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/error.hpp"
#include "support/settings.hpp"
#include "tenon/sdk/utf8.hpp"

namespace tenon::core {
namespace {

struct Reader {
  const std::filesystem::path& file;
  Settings& settings;

  std::string origin(const toml::source_region& place) const {
    return text(file.string(), ":", place.begin.line);
  }

  std::string resolved(const std::string& path, const toml::node& node) const {
    if (path != "~" && !path.starts_with("~/")) {
      return file.parent_path() / path;
    }
    const char* home = secure_getenv("HOME");
    require(home != nullptr && *home == '/', origin(node.source()), ": ", path,
            " starts with ~, and HOME names no folder");
    return home + path.substr(1);
  }

  std::string value_of(const std::string& name, const toml::node& node) const {
    if (const auto* string = node.as_string()) {
      const bool is_path =
          (name.ends_with("_dir") || name == "plugin_path" || name.ends_with("file")) &&
          !string->get().empty();
      return is_path ? resolved(string->get(), node) : string->get();
    }
    if (const auto* integer = node.as_integer()) {
      return text(integer->get());
    }
    if (const auto* real = node.as_floating_point()) {
      std::array<char, 32> digits{};
      return {digits.data(), std::to_chars(digits.begin(), digits.end(), real->get()).ptr};
    }
    if (const auto* flag = node.as_boolean()) {
      return flag->get() ? "true" : "false";
    }
    const bool of_paths = name == "plugin_path";
    require(node.is_array() &&
                (of_paths || name == "disabled_features" || name.starts_with("tuning.axes.")),
            origin(node.source()), ": ", name, " must be a string, a number, true or false");
    std::string joined;
    for (const toml::node& element : *node.as_array()) {
      joined += value_of(name, element) + (of_paths ? ":" : ",");
    }
    return joined;
  }

  void read(const toml::table& table, const std::string& prefix) const {
    for (const auto& [key, node] : table) {
      const std::string name = text(prefix, key.str());
      if (const toml::table* inner = node.as_table()) {
        read(*inner, name + ".");
      } else {
        settings.set(name, value_of(name, node), origin(node.source()));
      }
    }
  }
};

}  // namespace

void read_settings_file(const std::filesystem::path& file, Settings& settings) {
  const Reader reader{file, settings};
  const std::ifstream stream(file, std::ios::binary);
  if (!stream) {
    fail(TENON_BAD_FILE, file.string(), ": ", std::generic_category().message(errno));
  }
  try {
    reader.read(toml::parse(sdk::as_utf8((std::ostringstream() << stream.rdbuf()).str())), "");
  } catch (const std::filesystem::filesystem_error&) {
    fail(TENON_BAD_FILE, file.string(), ": it is damaged UTF-16");
  } catch (const toml::parse_error& error) {
    fail(TENON_BAD_FILE, reader.origin(error.source()), ": ", error.description());
  }
}

}  // namespace tenon::core
