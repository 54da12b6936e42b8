#include "server/members.hpp"

#include <cmath>
#include <sstream>

namespace tenon::host {
namespace {

/// Checks a text before a tree is built from it. To copy or write a tree recurses, an ordered
/// object finds a member by linear search, and a value takes far more memory than its text.
class JsonBounds {
 public:
  explicit JsonBounds(const std::string& what) : what_(what) {}

  bool null() { return value(); }
  bool boolean(bool) { return value(); }
  bool number_integer(int64_t) { return value(); }
  bool number_unsigned(uint64_t) { return value(); }
  bool number_float(double, const std::string&) { return value(); }
  bool string(const std::string&) { return value(); }
  bool binary(const Json::binary_t&) { return value(); }
  bool start_object(size_t) { return open(); }
  bool start_array(size_t) { return open(); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(const std::string&) {
    return within(++members_.back(), kMostMembers, "members in an object");
  }
  bool parse_error(size_t, const std::string&, const Json::exception& error) {
    std::string cause = error.what();
    cause = cause.substr(cause.find(']') + 2, kMostCauseBytes);
    throw ApiError(400, what_ + " is not JSON: " + cause.substr(0, cause.find("; last read")));
  }

 private:
  static constexpr size_t kMostLevels = 64;
  static constexpr size_t kMostMembers = 1024;
  static constexpr size_t kMostValues = 1 << 20;
  static constexpr size_t kMostCauseBytes = 200;

  bool value() { return within(++values_, kMostValues, "values"); }
  bool open() {
    members_.push_back(0);
    return value() && within(members_.size(), kMostLevels, "levels of nested JSON");
  }
  bool close() {
    members_.pop_back();
    return true;
  }
  bool within(size_t count, size_t most, const char* things) const {
    if (count > most) {
      throw ApiError(400, what_ + " is past the limit of " + std::to_string(most) + ' ' + things);
    }
    return true;
  }

  const std::string& what_;
  std::vector<size_t> members_;  // of each object or list that is open
  size_t values_ = 0;
};

template <class Number>
std::string range_text(Number least, Number most) {
  return (std::ostringstream() << " from " << least << " to " << most).str();
}

}  // namespace

Json parse_bounded(std::string_view text, const std::string& what) {
  if (text.find('\0') != std::string_view::npos) {  // the parser would stop there
    throw ApiError(400, what + " is not JSON: it has a NUL, which JSON writes as \\u0000");
  }
  JsonBounds bounds(what);
  Json::sax_parse(text, &bounds);
  return Json::parse(text);
}

JsonSize size_of(const Json& json) {
  JsonSize size{json.is_string() ? json.get_ref<const std::string&>().size() : 0, 1};
  for (auto each = json.begin(); json.is_structured() && each != json.end(); ++each) {
    const JsonSize inner = size_of(*each);
    size.characters += inner.characters + (json.is_object() ? each.key().size() : 0);
    size.values += inner.values;
  }
  return size;
}

class Members::UnreadFinder {
 public:
  UnreadFinder(const Record& record, size_t most) : record_(record), most_(most) {}

  /// `kind` is the path without its indices.
  void search(const Json& json, const std::string& path, const std::string& kind) {
    size_t index = 0;
    for (auto each = json.begin(); each != json.end() && paths.size() < most_; ++each, ++index) {
      const bool is_unread = json.is_object() && !each->is_null() && !record_.read.contains(&*each);
      if (!is_unread && !record_.opened.contains(&*each)) {
        continue;
      }
      if (json.is_array()) {
        search(*each, path + '[' + std::to_string(index) + ']', kind);
        continue;
      }
      const std::string step = (path.empty() ? "" : ".") + shortened(each.key());
      if (!is_unread) {
        search(*each, path + step, kind + step);
      } else if (kinds_.insert(kind + step).second) {
        paths.push_back(path + step);
      }
    }
  }

  std::vector<std::string> paths;

 private:
  const Record& record_;
  size_t most_;
  std::set<std::string> kinds_;
};

Members::Members(const Json& body) : Members(body, "", std::make_shared<Record>()) {}

Members::Members(const Json& object, std::string path, std::shared_ptr<Record> record)
    : object_(&object), path_(std::move(path)), record_(std::move(record)) {
  if (!object.is_object()) {
    throw ApiError(400, (path_.empty() ? "the body" : path_) + " must be an object", "", path_);
  }
  record_->opened.insert(object_);
}

const Json& Members::whole() {
  record_->opened.erase(object_);
  return *object_;
}

const Json* Members::find(const char* key) {
  const auto found = object_->find(key);
  if (found == object_->end()) {
    return nullptr;
  }
  record_->read.insert(&*found);
  return found->is_null() ? nullptr : &*found;
}

const Json& Members::required(const char* key) {
  const Json* found = find(key);
  if (found == nullptr) {
    refuse(key, "is missing");
  }
  return *found;
}

std::optional<std::string> Members::text(const char* key) {
  return find(key) != nullptr ? std::optional(required_text(key)) : std::nullopt;
}

std::string Members::required_text(const char* key) {
  const Json& found = required(key);
  if (!found.is_string()) {
    refuse(key, "must be a string");
  }
  return found;
}

std::optional<bool> Members::flag(const char* key) {
  const Json* found = find(key);
  if (found != nullptr && !found->is_boolean()) {
    refuse(key, "must be true or false");
  }
  return found != nullptr ? std::optional(found->get<bool>()) : std::nullopt;
}

std::optional<int64_t> Members::count(const char* key, int64_t least, int64_t most) {
  const Json* found = find(key);
  if (found == nullptr) {
    return std::nullopt;
  }
  const double number = found->is_number() ? found->get<double>() : NAN;
  if (number != std::floor(number) || number < static_cast<double>(least) ||
      number > static_cast<double>(most)) {
    refuse(key, "must be a whole number" + range_text(least, most));
  }
  return static_cast<int64_t>(number);
}

std::optional<double> Members::real(const char* key, double least, double most) {
  const Json* found = find(key);
  if (found == nullptr) {
    return std::nullopt;
  }
  if (!found->is_number() || found->get<double>() < least || found->get<double>() > most) {
    refuse(key, "must be a number" + range_text(least, most));
  }
  return found->get<double>();
}

std::optional<Members> Members::object(const char* key) {
  return find(key) != nullptr ? std::optional(required_object(key)) : std::nullopt;
}

Members Members::required_object(const char* key) {
  return Members(required(key), path_of(key), record_);
}

std::vector<Members> Members::objects(const char* key) {
  std::vector<Members> all;
  const Json* list = find(key);
  if (list == nullptr) {
    return all;
  }
  if (!list->is_array()) {
    refuse(key, "must be a list");
  }
  record_->opened.insert(list);
  for (const Json& element : *list) {
    all.push_back({element, path_of(key) + '[' + std::to_string(all.size()) + ']', record_});
  }
  return all;
}

void Members::refuse(const char* key, const std::string& fault) const {
  throw ApiError(400, path_of(key) + ' ' + fault, "", path_of(key));
}

void Members::refuse_unless(const char* key, const Json& neutral, const std::string& reason) {
  if (const Json* found = find(key); found != nullptr && *found != neutral) {
    throw ApiError(400, path_of(key) + " is not supported: " + reason, "unsupported_parameter",
                   path_of(key));
  }
}

void Members::require_within(const char* key, size_t most_bytes) {
  if (const Json* found = find(key); found != nullptr && found->dump().size() > most_bytes) {
    refuse(key, "is past the limit of " + std::to_string(most_bytes) + " bytes");
  }
}

void Members::skip(std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    find(key);
  }
}

void Members::leave_unread(const char* key) { record_->read.erase(find(key)); }

std::vector<std::string> Members::unread(size_t most) const {
  UnreadFinder finder(*record_, most);
  finder.search(*object_, path_, path_);
  return finder.paths;
}

std::string Members::path_of(const char* key) const {
  return path_.empty() ? key : path_ + '.' + key;
}

}  // namespace tenon::host
