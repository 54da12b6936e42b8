// JSON files, with errors that name the file.
#pragma once

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "files/limits.hpp"

namespace tenon::models {

/// `reading` adds the file's name to it.
struct WrongMember : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The library's own conversion to an integer wraps, or is undefined, where a number does not fit.
template <class Value, class = void>
struct CheckedConversion : nlohmann::adl_serializer<Value> {};

template <class Whole>
struct CheckedConversion<
    Whole, std::enable_if_t<std::is_integral_v<Whole> && !std::is_same_v<Whole, bool>>> {
  template <class Any>
  static void to_json(Any& json, Whole value) {
    nlohmann::adl_serializer<Whole>::to_json(json, value);
  }
  template <class Any>
  static void from_json(const Any& json, Whole& value) {
    const auto number = json.template get<double>();
    if (std::abs(number) > 0x1p53 || number != std::floor(number) ||
        !std::in_range<Whole>(static_cast<int64_t>(number))) {
      throw WrongMember(text(json.dump(), " stands where a whole number in a smaller range must"));
    }
    value = static_cast<Whole>(number);
  }
};

using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t,
                                  double, std::allocator, CheckedConversion>;

struct JsonLimits {
  Limit bytes = limits::kJsonBytes;
  Limit values = limits::kJsonValues;
};

/// An object. A byte-order mark is skipped.
Json parse_json(std::string_view content, const std::string& file, const JsonLimits& most = {});
Json read_json(const std::filesystem::path& path, const JsonLimits& most = {});
/// An empty object if there is no such file.
Json read_json_if_present(const std::filesystem::path& path);

/// Null if `object` lacks the key, or is no object.
const Json& member(const Json& object, const char* key);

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
  } catch (const WrongMember& error) {
    throw WrongMember(text(key, ": ", error.what()));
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
