#include "replies/tools.hpp"

#include "error.hpp"

namespace tenon::models {
namespace {

/// OpenAI's chat API wraps a function in an object of its own. Others do not.
const OrderedJson& function_of(const OrderedJson& tool) {
  return tool.contains("function") ? tool["function"] : tool;
}

Tool read_tool(const OrderedJson& tool, size_t index) {
  const OrderedJson& name = field(function_of(tool), "name");
  require(name.is_string() && !name.get<std::string_view>().empty(), "tools[", index,
          "] has no name");
  const OrderedJson& strict = field(function_of(tool), "strict");
  require(strict.is_null() || strict.is_boolean(), "strict must be true or false in the tool ",
          shown(name), ", not ", shown(strict));
  const OrderedJson& parameters = field(function_of(tool), "parameters");
  if (parameters.is_null()) {
    return {name, {{"properties", OrderedJson::object()}}, strict == true};
  }
  require(parameters.is_object() || parameters.is_boolean(), "the parameters of the tool ",
          shown(name), " must be a JSON Schema, not ", shown(parameters));
  return {name, parameters, strict == true};
}

}  // namespace

void Tool::pack() {
  packed = std::make_shared<const std::string>(
      parameters.dump(-1, ' ', false, OrderedJson::error_handler_t::replace));
  parameters = nullptr;
}

const OrderedJson& Tool::unpacked() const {
  if (parameters.is_null()) {
    parameters = OrderedJson::parse(*packed);
  }
  return parameters;
}

ToolChoice::ToolChoice(const OrderedJson& request) {
  const OrderedJson& offered = field(request, "tools");
  require(offered.is_null() || offered.is_array(), "tools must be a list, not ", shown(offered));
  for (const OrderedJson& tool : offered) {
    tools.push_back(read_tool(tool, tools.size()));
  }

  const OrderedJson& several = field(request, "parallel_tool_calls");
  require(several.is_null() || several.is_boolean(),
          "parallel_tool_calls must be true or false, not ", shown(several));
  parallel = several != false;

  const OrderedJson& choice = field(request, "tool_choice");
  if (choice == "none") {
    tools.clear();
  } else if (choice == "required") {
    require(!tools.empty(), "tool_choice is \"required\", but there are no tools");
    forced = true;
  } else if (!choice.is_null() && choice != "auto") {
    const OrderedJson& name = choice.is_object() ? field(function_of(choice), "name") : choice;
    const Tool* tool = name.is_string() ? find(name.get<std::string_view>()) : nullptr;
    require(tool != nullptr,
            R"(tool_choice must be "auto", "none", "required" or one of the tools, not )",
            shown(choice));
    tools = {*tool};
    forced = true;
    parallel = false;
  }
}

const Tool* ToolChoice::find(std::string_view name) const {
  const auto found = std::ranges::find(tools, name, &Tool::name);
  return found == tools.end() ? nullptr : &*found;
}

std::string shown(const OrderedJson& value) {
  constexpr size_t kMostBytes = 80;
  const std::string whole = value.dump(-1, ' ', true, OrderedJson::error_handler_t::replace);
  return whole.size() <= kMostBytes ? whole : whole.substr(0, kMostBytes) + "...";
}

}  // namespace tenon::models
