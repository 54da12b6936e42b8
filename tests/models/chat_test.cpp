// The C++ layer's chats.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "tenon/models.hpp"

namespace tenon {
namespace {

Tokenizer tokenizer_with_a_nul() {
  std::string folder = testing::TempDir() + "tenon-chat-XXXXXX";
  const std::filesystem::path file =
      std::filesystem::path(mkdtemp(folder.data())) / "tokenizer.json";
  std::ofstream(file) << R"({
    "model": {"vocab": {"a": 0, "\u0000": 1, "\"": 2, "\\": 3, "é": 4}, "merges": []},
    "added_tokens": [{"id": 5, "content": "<s>", "special": true}]})";
  const Tokenizer opened(file);
  std::filesystem::remove_all(folder);
  return opened;
}

TEST(Chat, AMessageKeepsItsNulsAndQuotes) {
  const Tokenizer tokenizer = tokenizer_with_a_nul().with_template(
      "{% for message in messages %}<s>{{ message.content }}{% endfor %}");
  const std::string content = std::string("a\0", 2) + "\"\\é";
  const Tokens tokens = tokenizer.encode_chat({{"user", content}, {"assistant", "a"}});
  EXPECT_EQ(tokens, (Tokens{5, 0, 1, 2, 3, 4, 5, 0}));
  EXPECT_EQ(tokenizer.decode(tokens), content + "a");
  EXPECT_EQ(tokenizer.decode(tokens, true), "<s>" + content + "<s>a");
}

TEST(Chat, AnotherTemplateLeavesTheFirstTokenizerAsItWas) {
  const Tokenizer plain = tokenizer_with_a_nul();
  const RenderedChat prompt =
      plain.with_template("<s>{{ note }}")
          .render_chat(R"({"messages": [{"role": "user"}], "arguments": {"note": "é"}})");
  EXPECT_EQ(prompt.text, "<s>é");
  EXPECT_EQ(prompt.tokens, (Tokens{5, 4}));
  EXPECT_FALSE(plain.has_chat());
  EXPECT_THROW(plain.with_template("{% if %}"), Error);
}

}  // namespace
}  // namespace tenon
