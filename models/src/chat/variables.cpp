#include "chat/variables.hpp"

#include <algorithm>

#include "error.hpp"

namespace tenon::models {
namespace {

using Names = std::span<const std::string_view>;

/// Templates build tokens such as <|user|> from a role, so these names count as their own text.
constexpr std::string_view kKnownRoles[] = {
    "assistant",   "chatbot", "developer", "function", "ipython",       "model",
    "observation", "system",  "tool",      "user",     "tool_response", "tool_results"};
constexpr std::string_view kApplicationRoles[] = {"assistant", "chatbot", "developer", "model",
                                                  "system"};
/// Some templates take what a tool wrote, or documents, as part of an assistant's or a system
/// message.
constexpr std::string_view kForeignMembers[] = {"documents", "outputs", "tool_outputs",
                                                "tool_responses", "tool_results"};

bool is_named_in(Names names, std::string_view name) { return std::ranges::count(names, name) > 0; }

class VariableReader {
 public:
  size_t bytes() const { return bytes_; }

  jinja::Value read(const OrderedJson& json, Origin origin) {
    bytes_ += 2;
    if (json.is_string()) {
      return read_text(json.get_ref<const std::string&>(), origin);
    }
    if (json.is_object()) {
      return read_object(json, origin);
    }
    if (!json.is_array()) {
      return read_scalar(json).with_origin(origin);
    }
    jinja::List elements;
    for (const OrderedJson& element : json) {
      elements.push_back(read(element, origin));
    }
    return elements;
  }

  jinja::Value read_messages(const OrderedJson& messages) {
    jinja::List all;
    for (const OrderedJson& message : messages) {
      const OrderedJson& role = ordered_member(message, "role");
      require(role.is_string(), "messages[", all.size(), "] must be an object with a role");
      const auto& name = role.get_ref<const std::string&>();
      jinja::Dict members = read_object(
          message, is_named_in(kApplicationRoles, name) ? Origin::Application : Origin::User);
      if (is_named_in(kKnownRoles, name)) {
        members.set("role", jinja::Text(name));
      }
      all.emplace_back(std::move(members));
    }
    return all;
  }

  jinja::Dict read_object(const OrderedJson& object, Origin origin) {
    jinja::Dict members;
    for (const auto& entry : object.items()) {
      const Origin inner = is_named_in(kForeignMembers, entry.key()) ? Origin::User : origin;
      members.set(read_text(entry.key(), origin), read(entry.value(), inner));
    }
    return members;
  }

 private:
  jinja::Value read_text(const std::string& characters, Origin origin) {
    const size_t valid = valid_bytes(characters);
    require(valid == characters.size(), "a text of the conversation is not UTF-8, at byte ", valid);
    bytes_ += characters.size();
    return jinja::Text(characters, origin);
  }

  static jinja::Value read_scalar(const OrderedJson& json) {
    if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) {
      return jinja::Value::large_integer(json.get<uint64_t>());
    }
    if (json.is_number()) {
      return json.is_number_float() ? jinja::Value(json.get<double>()) : json.get<int64_t>();
    }
    return json.is_boolean() ? json.get<bool>() : jinja::Value();
  }

  size_t bytes_ = 0;
};

void require_objects_or_null(const OrderedJson& list, std::string_view name) {
  require(list.is_null() || (list.is_array() && std::ranges::all_of(list, &OrderedJson::is_object)),
          name, " must be a list of objects");
}

}  // namespace

const OrderedJson& ordered_member(const OrderedJson& object, std::string_view key) {
  static const OrderedJson kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

ChatVariables variables_of(const OrderedJson& conversation, const NamedTokens& named_tokens) {
  const OrderedJson& messages = ordered_member(conversation, "messages");
  const OrderedJson& tools = ordered_member(conversation, "tools");
  const OrderedJson& arguments = ordered_member(conversation, "arguments");
  require(messages.is_array() && !messages.empty(),
          "a conversation needs a message: messages must be a list that is not empty");
  require_objects_or_null(tools, "tools");
  require(arguments.is_null() || arguments.is_object(), "arguments must be an object");
  require(!arguments.contains("messages") && !arguments.contains("tools"),
          "messages and tools must stand beside arguments, and not among them");
  require_objects_or_null(ordered_member(arguments, "documents"), "documents");

  jinja::Dict values;
  for (const auto& [name, content] : named_tokens) {
    if (valid_bytes(name) == name.size() && valid_bytes(content) == content.size()) {
      values.set(jinja::Text(name), jinja::Text(content));
    }
  }
  VariableReader reader;
  values.set("messages", reader.read_messages(messages));
  values.set("tools", reader.read(tools, Origin::Application));
  values.set("documents", {});
  values.set("add_generation_prompt", true);
  const jinja::Dict given = reader.read_object(arguments, Origin::Application);
  for (const auto& [name, value] : given.entries()) {
    values.set(name, value);
  }
  return {std::move(values), reader.bytes()};
}

}  // namespace tenon::models
