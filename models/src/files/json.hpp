// JSON files, with errors that name the file.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>

#include "error.hpp"

namespace tenon::models {

using Json = nlohmann::json;

/// An object. A byte-order mark is skipped.
Json parse_json(std::string_view content, const std::string& file);
Json read_json(const std::filesystem::path& path);
/// An empty object if there is no such file.
Json read_json_if_present(const std::filesystem::path& path);

/// Null if `object` lacks the key, or is no object.
const Json& member(const Json& object, const char* key);

/// `reading` adds the file's name to it.
struct WrongMember : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The library's message, without its code.
inline std::string_view cause_of(const Json::exception& error) {
  const std::string_view message = error.what();
  return message.substr(message.find(']') + 2);
}

/// A member that is null counts as absent.
template <class Value>
Value member_or(const Json& object, const char* key, Value otherwise) {
  const Json& found = member(object, key);
  try {
    return found.is_null() ? otherwise : found.get<Value>();
  } catch (const Json::exception& error) {
    throw WrongMember(text(key, ": ", cause_of(error)));
  }
}

/// Runs `body`, and blames the file for a member that is missing or of the wrong type.
template <class Body>
auto reading(const std::string& file, Body&& body) {
  try {
    return body();
  } catch (const Json::exception& error) {
    refuse(file, cause_of(error));
  } catch (const WrongMember& error) {
    refuse(file, error.what());
  }
}

}  // namespace tenon::models
