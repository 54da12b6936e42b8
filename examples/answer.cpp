// answer MODEL TEXT...: continues several texts at once, by up to 16 tokens each.
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

#include "tenon/engine.hpp"

int main(int argc, char** argv) try {
  using namespace tenon;
  if (argc < 3) {
    std::cerr << "usage: answer MODEL TEXT...\n";
    return 2;
  }
  const Engine engine{Context(), Model(argv[1]), Tokenizer(argv[1]), {.sequence_count = 4}};
  std::map<uint64_t, std::string> answers;
  for (const char* text : std::span(argv, argc).subspan(2)) {
    // For a chat, give {"messages": [{"role": "user", "content": text}]} in place of the text.
    const nlohmann::json request{{"text", text}, {"max_tokens", 16}};
    answers[engine.submit(request.dump())] = "";
  }
  const auto take = [&](const TenonUpdate& update) {
    if (update.kind == TENON_UPDATE_TEXT) {
      answers[update.request] += text_of(update);
    } else if (update.reason == TENON_END_FAILED) {
      throw std::runtime_error(std::string(text_of(update)));
    }
  };
  while (engine.step(take)) {
  }
  for (const auto& [request, answer] : answers) {
    std::cout << answer << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
