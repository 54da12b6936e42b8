// Reads the JSON of a request. Whatever is wrong with it is an ApiError that names the member.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <unordered_set>

#include "commands/output.hpp"
#include "server/api_error.hpp"

namespace tenon::host {

/// Within limits on its depth and its number of values. `what` names the text in an error.
Json parse_bounded(std::string_view text, const std::string& what);

struct JsonSize {
  size_t characters = 0;  // the bytes of its strings and keys
  size_t values = 0;
};

JsonSize size_of(const Json& json);

/// The members of an object, which must outlive it. One that is null counts as absent.
/// The Members of a body and of all objects within it keep one record of what has been read.
class Members {
 public:
  explicit Members(const Json& body);

  /// For an object that is passed on as it is, so that none of its members counts as unread.
  const Json& whole();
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
  /// For members that only keep the books, and so are not worth a mention in `unread`.
  void skip(std::initializer_list<const char*> keys);
  /// For a member that was read, and turns out to have no effect.
  void leave_unread(const char* key);
  /// The paths of the members, at any depth, that nothing has asked for. A member that the elements
  /// of a list have in common is named once.
  std::vector<std::string> unread(size_t most) const;
  std::string path_of(const char* key) const;

 private:
  struct Record {
    std::unordered_set<const Json*> opened;  // objects and lists that are read piece by piece
    std::unordered_set<const Json*> read;    // the values of members
  };
  class UnreadFinder;

  /// `path` leads from the body to the object, as in "messages[2]".
  Members(const Json& object, std::string path, std::shared_ptr<Record> record);

  const Json* object_;
  std::string path_;
  std::shared_ptr<Record> record_;
};

}  // namespace tenon::host
