// compressed-tensors' lists of modules: by name, by "re:" and a pattern, or by class.
#pragma once

#include <map>

#include "files/config.hpp"
#include "text/unicode.hpp"

namespace tenon::models {

class Targets {
 public:
  /// Gives `number` to each entry of the list `key`.
  void add(const Config& settings, const char* key, size_t number);
  /// The number of the entry that a module matches. A name comes first, then the patterns in
  /// alphabetical order, and then the class.
  std::optional<size_t> find(const std::string& name, std::string_view class_name) const;

 private:
  std::map<std::string, size_t, std::less<>> names_;
  std::map<std::string, std::pair<Regex, size_t>> patterns_;
};

}  // namespace tenon::models
