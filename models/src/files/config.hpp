// A JSON file of settings, each of which is refused by its name if it is null or of a wrong type.
#pragma once

#include "files/json.hpp"

namespace tenon::models {

class Config {
 public:
  /// `prefix` leads each key in an error, for settings that lie inside another.
  Config(Json json, std::string file, std::string prefix = "")
      : json_(std::move(json)), file_(std::move(file)), prefix_(std::move(prefix)) {}

  const std::string& file() const { return file_; }
  /// Null for an absent key.
  const Json& operator[](const char* key) const { return member(json_, key); }
  bool has(const char* key) const { return json_.contains(key); }
  bool is_set(const char* key) const { return !member(json_, key).is_null(); }

  template <class Value>
  Value get(const char* key) const {
    if (!is_set(key)) {
      refuse(key, " is missing or null: give it a value");
    }
    try {
      return member_or(json_, key, Value());
    } catch (const WrongMember& error) {
      models::refuse(file_, prefix_, error.what());
    }
  }
  /// For a setting that may be null.
  template <class Value>
  Value get_or(const char* key, Value otherwise) const {
    return is_set(key) ? get<Value>(key) : otherwise;
  }
  double positive(const char* key) const;
  int64_t size(const char* key) const;
  int64_t size_or(const char* key, int64_t otherwise) const;
  /// The settings inside an object, which may be null.
  Config inner(const char* key) const;

  template <class... Parts>
  [[noreturn]] void refuse(const char* key, const Parts&... cause) const {
    models::refuse(file_, prefix_, key, cause...);
  }

 private:
  Json json_;
  std::string file_;
  std::string prefix_;
};

}  // namespace tenon::models
