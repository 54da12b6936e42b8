// The Responses API's answer: a list of items, and the events that build it up.
#pragma once

#include "server/plan.hpp"

namespace tenon::host {

class ResponseReply final : public Reply {
 public:
  /// `head` has the members of the response that do not change.
  ResponseReply(JsonText head, const Tokenizer& tokenizer, bool streams);

  void take(size_t part, const Update& update) override;
  bool repeats_stream() const override { return true; }
  std::string events() override { return std::exchange(events_, ""); }
  std::string finish() override;
  std::string fail(const ApiError& error) override;

 private:
  /// A message or a piece of reasoning that is still growing.
  struct TextItem {
    bool reasons;
    std::string id;
    std::string text{};
    JsonText logprobs = JsonText::list();
  };

  void add_text(const Update& update);
  void add_call(const Update& update);
  void close_item(const char* status);
  void add_output(const JsonText& item);
  JsonText part_of_item() const;
  JsonText whole_item(const char* status, const JsonText& content) const;
  JsonText place_in_item() const;
  JsonText response(const char* status, const JsonText& error = nullptr) const;
  void emit(const std::string& type, JsonText members);

  JsonText head_;
  const Tokenizer& tokenizer_;
  bool streams_;
  std::string events_;
  int64_t event_count_ = 0;

  JsonText output_ = JsonText::list();
  int64_t output_count_ = 0;
  std::optional<TextItem> item_;
  /// Of the tokens whose text has not come yet.
  std::vector<std::vector<TenonScoredToken>> scores_;
  int64_t reasoning_tokens_ = 0;
  JsonText usage_;
  bool cut_short_ = false;
};

}  // namespace tenon::host
