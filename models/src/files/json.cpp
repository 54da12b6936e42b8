#include "files/json.hpp"

#include "files/mapped_file.hpp"
#include "tenon/sdk/utf8.hpp"

namespace tenon::models {
namespace {

/// The place of the quote that closes the string which opens at `start`.
size_t string_end(std::string_view content, size_t start) {
  size_t at = start + 1;
  while (at < content.size() && content[at] != '"') {
    at += content[at] == '\\' ? 2 : 1;
  }
  return at;
}

/// Python writes NaN and Infinity, which JSON lacks. As strings they do no harm in a setting that
/// is not read, and one that is read is refused by its name.
std::string with_non_finite_quoted(std::string_view content) {
  std::string quoted;
  size_t copied = 0;
  for (size_t i = 0; i < content.size(); ++i) {
    if (content[i] == '"') {
      i = string_end(content, i);
      continue;
    }
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (content[i] == word[0] && content.substr(i).starts_with(word)) {
        quoted.append(content.substr(copied, i - copied)).append(text('"', word, '"'));
        copied = i + word.size();
        i = copied - 1;
        break;
      }
    }
  }
  return quoted.append(content.substr(copied));
}

/// Before anything is built: a value takes far more memory than its text, and to copy or print one
/// recurses.
void require_within(const JsonLimits& most, std::string_view content, const std::string& file) {
  most.bytes.check(content.size(), file);
  uint64_t depth = 0;
  uint64_t values = 0;
  for (size_t i = 0; i < content.size(); ++i) {
    const char each = content[i];
    if (each == '"') {
      const size_t start = i + 1;
      i = string_end(content, i);
      limits::kString.check(i - start, file);
    } else if (each == ']' || each == '}') {
      depth -= depth > 0 ? 1 : 0;
    } else if (each == '[' || each == '{' || each == ',') {
      limits::kJsonDepth.check(depth += each == ',' ? 0 : 1, file);
      most.values.check(++values, file);
    }
  }
}

}  // namespace

Json parse_json(std::string_view content, const std::string& file, const JsonLimits& most) {
  require_within(most, content, file);
  Json parsed = reading(file, [&] { return Json::parse(with_non_finite_quoted(content)); });
  if (!parsed.is_object()) {
    refuse(file, "holds no JSON object");
  }
  return parsed;
}

Json read_json(const std::filesystem::path& path, const JsonLimits& most) {
  const MappedFile file(path);
  most.bytes.check(file.bytes().size(), path);
  if (!sdk::is_utf16(file.bytes())) {
    return parse_json(file.bytes(), path, most);  // a file past a limit is never copied
  }
  return parse_json(reading(path, [&] { return sdk::as_utf8(file.bytes()); }), path, most);
}

Json read_json_if_present(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? read_json(path) : Json::object();
}

const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

}  // namespace tenon::models
