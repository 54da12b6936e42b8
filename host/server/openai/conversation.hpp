// From OpenAI's messages and tools to the shapes that chat templates expect.
#pragma once

#include "server/plan.hpp"

namespace tenon::host {

class Conversation {
 public:
  /// Refuses a model that has no chat template.
  explicit Conversation(const ServedModel& model);

  /// A message's "system", "user" or "assistant". Templates know a developer as the system.
  static std::string role_of(Members& message);
  /// A string, or a list of parts. Only text is taken: nothing that a request names is opened.
  static std::string text_of(Members& message, const char* key);
  static std::optional<std::string> effort_of(Members& object, const char* key);

  void add_message(const std::string& role, const std::string& content);
  /// Gives the last message the `name` of the one that it came from.
  void add_name(Members& message);
  /// These two add to the last message if that is the assistant's, and else start one.
  void add_reasoning(const std::string& reasoning);
  /// `function` has the name and the arguments.
  void add_call(const std::string& id, Members& function);
  void add_result(const std::string& call_id, const std::string& content);
  /// For an API that lists an assistant's reasoning and its text apart.
  void add_answer(const std::string& content);

  /// Completes the plan with the messages, and the body's tools and variables for the template.
  /// The plan must have its constraint already.
  void finish(Members& body, const std::optional<std::string>& reasoning_effort, Plan& plan);

 private:
  Json& assistants_message();

  const ServedModel& model_;
  Json messages_ = Json::array();
  std::map<std::string, std::string> called_tools_;  // by the call's id
};

}  // namespace tenon::host
