#include "files/config.hpp"

namespace tenon::models {

double Config::positive(const char* key) const {
  const double value = get_or(key, 0.0);
  if (!(value > 0)) {
    refuse(key, " must be given, and be positive");
  }
  return value;
}

int64_t Config::size(const char* key) const {
  if (is_set(key) && !(*this)[key].is_number()) {
    refuse(key, " must be a number, and is ", (*this)[key].dump());
  }
  return checked_size(get<double>(key), prefix_ + key, file_);
}

int64_t Config::size_or(const char* key, int64_t otherwise) const {
  return is_set(key) ? size(key) : checked_size(otherwise, prefix_ + key, file_);
}

Config Config::inner(const char* key) const {
  if (is_set(key) && !(*this)[key].is_object()) {
    refuse(key, " must be one object of settings");
  }
  return {is_set(key) ? (*this)[key] : Json::object(), file_, text(prefix_, key, ".")};
}

}  // namespace tenon::models
