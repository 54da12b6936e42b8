// What the responses of chats and completions share: a list of choices, and their usage.
#pragma once

#include "server/plan.hpp"

namespace tenon::host {

class ChoicesReply : public Reply {
 public:
  /// Reads `stream_options`. `object` is the response's type, or that of a stream's chunks.
  ChoicesReply(Members& body, const ServedModel& model, const Plan& plan,
               const std::string& id_prefix, std::string_view object);

  void take(size_t part, const Update& update) final;
  size_t bytes_added(size_t part, const Update& update) const final;
  std::string events() final;
  std::string finish() final;

 protected:
  /// What a choice has got since it was last written.
  struct Choice {
    std::string text;
    std::string reasoning;
    TenonEndReason reason = 0;  // if it has just ended
    bool has_news = false;
    int64_t reasoning_tokens = 0;
  };

  virtual void note(size_t index, const Update& update) = 0;
  /// Adds what the endpoint's choices have beside `index` and `finish_reason`.
  virtual void write(size_t index, const Choice& choice, JsonText& written) = 0;

 private:
  JsonText flush(size_t index);
  void add_chunk(size_t index);
  JsonText usage() const;

  JsonText head_;
  std::vector<Choice> choices_;
  std::string unsent_events_;
  size_t copies_;
  bool streams_;
  bool streams_usage_ = false;
  int64_t prompt_tokens_ = 0;
  int64_t cached_tokens_ = 0;
  int64_t generated_tokens_ = 0;
  int64_t reasoning_tokens_ = 0;
};

}  // namespace tenon::host
