#include "files/json.hpp"

#include "files/mapped_file.hpp"

namespace tenon::models {
namespace {

/// Copying and printing a value recurse, so nesting is bounded before anything is built.
void require_shallow(std::string_view content, const std::string& file) {
  constexpr int kDeepest = 64;
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < content.size(); ++i) {
    const char each = content[i];
    if (in_string) {
      i += each == '\\' ? 1 : 0;
      in_string = each != '"';
    } else if (each == '"') {
      in_string = true;
    } else if (each == ']' || each == '}') {
      --depth;
    } else if ((each == '[' || each == '{') && ++depth > kDeepest) {
      refuse(file, "its JSON is nested more than ", kDeepest, " deep");
    }
  }
}

}  // namespace

Json parse_json(std::string_view content, const std::string& file) {
  if (content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff")) {
    refuse(file, "is UTF-16: save it as UTF-8");
  }
  require_shallow(content, file);
  Json parsed = reading(file, [&] { return Json::parse(content); });
  if (!parsed.is_object()) {
    refuse(file, "holds no JSON object");
  }
  return parsed;
}

Json read_json(const std::filesystem::path& path) {
  return parse_json(MappedFile(path).bytes(), path);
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
