#include "files/json.hpp"

#include "files/mapped_file.hpp"
#include "tenon/sdk/utf8.hpp"

namespace tenon::models {
namespace {

/// Before anything is built: a value takes far more memory than its text, and to copy or print one
/// recurses.
void require_within(const JsonLimits& most, std::string_view content, const std::string& file) {
  most.bytes.check(content.size(), file);
  uint64_t depth = 0;
  uint64_t values = 0;
  for (size_t i = 0; i < content.size(); ++i) {
    const char each = content[i];
    if (each == '"') {
      const size_t start = ++i;
      while (i < content.size() && content[i] != '"') {
        i += content[i] == '\\' ? 2 : 1;
      }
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
  Json parsed = reading(file, [&] { return Json::parse(content); });
  if (!parsed.is_object()) {
    refuse(file, "holds no JSON object");
  }
  return parsed;
}

Json read_json(const std::filesystem::path& path, const JsonLimits& most) {
  const MappedFile file(path);
  most.bytes.check(file.bytes().size(), path);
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
