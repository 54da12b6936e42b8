// Reads the JSON of a request. Whatever is wrong with it is an ApiError that names the member.
#pragma once

#include <optional>
#include <set>

#include "commands/output.hpp"
#include "server/api_error.hpp"

namespace tenon::host {

/// Within limits on its depth and its number of values. `what` names the text in an error.
Json parse_bounded(std::string_view text, const std::string& what);

/// The members of an object, which must outlive it. One that is null counts as absent.
class Members {
 public:
  /// `path` leads from the body to the object, as in "messages[2]".
  explicit Members(const Json& object, std::string path = "");

  const Json& json() const { return *object_; }
  const Json* find(const char* key);
  const Json& required(const char* key);
  std::optional<std::string> text(const char* key);
  std::string required_text(const char* key);
  std::optional<bool> flag(const char* key);
  std::optional<int64_t> count(const char* key, int64_t least, int64_t most);
  std::optional<double> real(const char* key, double least, double most);
  std::optional<Members> object(const char* key);
  Members required_object(const char* key);
  /// The elements of a list of objects. If the list is absent, there are none.
  std::vector<Members> objects(const char* key);

  /// `fault` goes on from the member's name, as in "must be a string".
  [[noreturn]] void refuse(const char* key, const std::string& fault) const;
  /// Refuses the member unless it is absent, or has the value with which it changes nothing.
  void refuse_unless(const char* key, const Json& neutral, const std::string& reason);
  void require_within(const char* key, size_t most_bytes);
  /// The keys that nothing has asked for.
  std::vector<std::string> unread() const;
  std::string path_of(const char* key) const;

 private:
  const Json* object_;
  std::string path_;
  std::set<std::string_view> read_;
};

}  // namespace tenon::host
