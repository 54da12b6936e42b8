// The schemas of a request that are not strict. OpenAI takes any such schema as a guide, so a
// keyword that the engine cannot enforce is dropped, and the rest still holds.
#pragma once

#include "commands/output.hpp"

namespace tenon::host {

class LooseSchemas {
 public:
  /// `member` is the schema's path in the request's body.
  void add_answer(const std::string& member);
  /// `index` is the tool's place in the settings.
  void add_tool(const std::string& member, size_t index, const std::string& name);

  /// Takes out of the settings what the engine's refusal says that it cannot enforce, and returns
  /// the paths of that in the body. If it returns none, the refusal stands.
  std::vector<std::string> loosen(std::string_view refusal, Json& settings);

 private:
  struct Schema {
    std::string member;
    Json::json_pointer in_settings;
    std::string name;  // in the engine's errors
    bool is_tool;
  };

  std::vector<std::string> drop_all(Json& settings);
  static void drop_whole(const Schema& schema, Json& settings);

  std::vector<Schema> schemas_;
  int attempts_ = 0;
};

}  // namespace tenon::host
