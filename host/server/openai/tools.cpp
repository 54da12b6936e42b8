#include "server/openai/tools.hpp"

namespace tenon::host {
namespace {

constexpr size_t kMostToolBytes = 1 << 20;
constexpr size_t kMostTools = 512;

/// The chat API wraps a function in a member of its own, and the Responses API does not.
Members function_in(Members& tool) {
  if (tool.text("type").value_or("function") != "function") {
    tool.refuse("type", R"(must be "function": the server runs no tools of its own)");
  }
  return tool.object("function").value_or(tool);
}

Json template_tool(Members& function) {
  Json described{{"name", function.required_text("name")}};
  if (const std::optional<std::string> description = function.text("description")) {
    described["description"] = *description;
  }
  std::optional<Members> parameters = function.object("parameters");
  described["parameters"] =
      parameters ? parameters->whole() : Json{{"type", "object"}, {"properties", Json::object()}};
  return {{"type", "function"}, {"function", std::move(described)}};
}

/// A choice of some tools puts their names in `allowed_names`.
Json read_tool_choice(Members& body, std::optional<std::set<std::string>>& allowed_names) {
  const Json& given = body.required("tool_choice");
  if (given.is_string()) {
    return given;
  }
  Members choice = body.required_object("tool_choice");
  if (choice.text("type") != "allowed_tools") {
    return {{"name", function_in(choice).required_text("name")}};
  }
  Members allowed = choice.object("allowed_tools").value_or(choice);
  allowed_names.emplace();
  for (Members& tool : allowed.objects("tools")) {
    allowed_names->insert(function_in(tool).required_text("name"));
  }
  return allowed.required_text("mode");
}

}  // namespace

void read_tools(Members& body, const Json& defaults, Plan& plan) {
  Json& settings = plan.settings;
  body.require_within("tools", kMostToolBytes);
  std::vector<Members> offered = body.objects("tools");
  if (offered.size() > kMostTools) {
    body.refuse("tools", "is past the limit of " + std::to_string(kMostTools) + " tools");
  }
  std::optional<std::set<std::string>> allowed_names;
  if (body.find("tool_choice") != nullptr) {
    settings["tool_choice"] = read_tool_choice(body, allowed_names);
  } else if (!offered.empty() && defaults.contains("tool_choice")) {
    settings["tool_choice"] = defaults["tool_choice"];
  }
  if (const std::optional<bool> parallel = body.flag("parallel_tool_calls")) {
    settings["parallel_tool_calls"] = *parallel;
  }
  for (Members& tool : offered) {
    Members function = function_in(tool);
    Json described = template_tool(function);
    const std::string name = function.required_text("name");
    const bool is_strict = function.flag("strict").value_or(false);
    if (allowed_names && !allowed_names->contains(name)) {
      continue;
    }
    if (is_strict) {
      described["function"]["strict"] = true;
    } else {
      plan.loose_schemas.add_tool(function.path_of("parameters"), settings["tools"].size(), name);
    }
    settings["tools"].push_back(std::move(described));
  }
}

}  // namespace tenon::host
