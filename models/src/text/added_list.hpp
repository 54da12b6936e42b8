// The added tokens of a tokenizer's description, while its files are read.
#pragma once

#include <algorithm>

#include "text/tokenizer_files.hpp"

namespace tenon::models {

/// A token is its text, or an object with its text and its flags.
inline std::string content_of(const Json& token) {
  return token.is_object() ? required(token, "content") : token.get<std::string>();
}

/// The description's added tokens, which grow by those of the other files.
class AddedList {
 public:
  explicit AddedList(Json& description)
      : vocabulary_(description.at("model").at("vocab")),
        tokens_(description["added_tokens"]),
        next_id_(std::ssize(vocabulary_)) {
    for (size_t place = 0; place < tokens_.size(); ++place) {
      places_[content_of(tokens_.at(place))] = place;
      next_id_ = std::max(next_id_, required<int64_t>(tokens_.at(place), "id") + 1);
    }
  }

  bool has(const std::string& content) const { return places_.contains(content); }
  bool in_vocabulary(const std::string& content) const { return vocabulary_.contains(content); }
  const Json& id_of(const std::string& content) const {
    return tokens_.at(places_.at(content)).at("id");
  }

  /// A token that is new takes the next id, whichever its file gives it.
  void put(Json token) {
    const std::string content = content_of(token);
    if (content.empty()) {
      return;
    }
    if (const auto known = places_.find(content); known != places_.end()) {
      token["id"] = tokens_.at(known->second).at("id");
      tokens_.at(known->second) = std::move(token);
      return;
    }
    token["id"] = in_vocabulary(content) ? vocabulary_.at(content) : Json(next_id_++);
    places_[content] = tokens_.size();
    tokens_.push_back(std::move(token));
  }

  void add_special(const Json& token) {
    if (!token.is_null() && !has(content_of(token))) {
      Json special = token.is_object() ? token : Json{{"content", token}};
      special["special"] = true;
      put(std::move(special));
    }
  }

 private:
  const Json& vocabulary_;
  Json& tokens_;
  int64_t next_id_;
  std::map<std::string, size_t> places_;
};

}  // namespace tenon::models
