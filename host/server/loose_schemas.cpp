#include "server/loose_schemas.hpp"

#include <algorithm>

#include "server/api_error.hpp"

namespace tenon::host {
namespace {

/// Each attempt renders the prompt and converts the schemas again.
constexpr int kMostAttempts = 16;
constexpr std::string_view kBeforePointer = " at #";

/// Returns false unless the pointer leads to a member of an object.
bool erase_at(const std::string& pointer, Json& schema) try {
  const Json::json_pointer place(pointer);
  Json& parent = schema.at(place.parent_pointer());
  return parent.is_object() && parent.erase(place.back()) > 0;
} catch (const Json::exception&) {
  return false;
}

}  // namespace

void LooseSchemas::add_answer(const std::string& member) {
  schemas_.push_back({member, Json::json_pointer("/schema"), "schema", false});
}

void LooseSchemas::add_tool(const std::string& member, size_t index, const std::string& name) {
  schemas_.push_back({member, Json::json_pointer("/tools") / index / "function" / "parameters",
                      "the parameters of the tool " + Json(name).dump(-1, ' ', true), true});
}

/// A refusal reads "schema at #/properties/tags/uniqueItems: the keyword ... can be enforced ...".
/// One for a schema that is wrong in itself, as with an unknown type, does not speak of enforcing.
std::vector<std::string> LooseSchemas::loosen(std::string_view refusal, Json& settings) {
  const size_t colon = refusal.find(": ");
  const std::string_view place = refusal.substr(0, colon);
  const std::string_view cause = refusal.substr(place.size());
  const bool is_too_much = cause.find(" to enforce") != cause.npos;
  if (!is_too_much && cause.find(" be enforced") == cause.npos) {
    return {};
  }
  const size_t mark = place.find(kBeforePointer);
  if (mark == place.npos || ++attempts_ > kMostAttempts) {
    return drop_all(settings);
  }
  const auto found = std::ranges::find(schemas_, place.substr(0, mark), &Schema::name);
  if (found == schemas_.end()) {
    return {};
  }
  std::string pointer(place.substr(mark + kBeforePointer.size()));
  if (!is_too_much && erase_at(pointer, settings[found->in_settings])) {
    std::ranges::replace(pointer, '/', '.');
    return {found->member + shortened(pointer)};
  }
  const Schema schema = std::move(*found);
  schemas_.erase(found);
  drop_whole(schema, settings);
  return {schema.member};
}

std::vector<std::string> LooseSchemas::drop_all(Json& settings) {
  std::vector<std::string> members;
  for (const Schema& schema : std::exchange(schemas_, {})) {
    drop_whole(schema, settings);
    members.push_back(schema.member);
  }
  return members;
}

/// A tool's schema is also in the prompt, where the model should still see it.
void LooseSchemas::drop_whole(const Schema& schema, Json& settings) {
  Json& given = settings[schema.in_settings];
  if (schema.is_tool) {
    given = Json{{"type", "object"}, {"description", given.dump()}};
  } else {
    given = given.contains("type") ? Json{{"type", given["type"]}} : Json::object();
  }
}

}  // namespace tenon::host
