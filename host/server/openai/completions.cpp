// /v1/completions
#include "server/openai/choices.hpp"
#include "server/openai/logprobs.hpp"
#include "server/openai/settings.hpp"

namespace tenon::host {
namespace {

constexpr int kUsualCompletionTokens = 16;  // OpenAI's default

class CompletionReply final : public ChoicesReply {
 public:
  CompletionReply(Members& body, const ServedModel& model, const Plan& plan, bool echoes)
      : ChoicesReply(body, model, plan, "cmpl-", "text_completion"),
        tokenizer_(model.tokenizer),
        scores_(plan.settings.contains("logprobs")),
        copies_(plan.copies),
        logprobs_(plan.prompts.size() * plan.copies),
        has_begun_(logprobs_.size()) {
    for (const Json& prompt : plan.prompts) {
      echoes_.push_back(!echoes ? ""
                        : prompt.contains("text")
                            ? prompt["text"].get<std::string>()
                            : tokenizer_.decode(prompt["tokens"].get<Tokens>()));
    }
  }

 private:
  void note(size_t index, const Update& update) override {
    logprobs_[index].add(tokenizer_, update.scores);
  }

  void write(size_t index, const Choice& choice, JsonText& written) override {
    written.set("text", has_begun_[index] ? choice.text : echoes_[index / copies_] + choice.text);
    written.set("logprobs", scores_ ? logprobs_[index].flush() : JsonText());
    has_begun_[index] = true;
  }

  const Tokenizer& tokenizer_;
  bool scores_;
  size_t copies_;
  std::vector<std::string> echoes_;  // for each prompt
  std::vector<LogprobColumns> logprobs_;
  std::vector<bool> has_begun_;
};

}  // namespace

Plan plan_completion(Members& body, const ServedModel& model) {
  Plan plan = plan_generation(body, model, {"max_tokens"});
  plan.settings.emplace("max_tokens", kUsualCompletionTokens);
  plan.copies = body.count("n", 1, kMostChoices).value_or(1);
  plan.prompts = read_prompts(body, model, "prompt", kMostChoices);
  if (plan.prompts.size() * plan.copies > kMostChoices) {
    body.refuse("n",
                "times the number of prompts is past the limit of " + std::to_string(kMostChoices));
  }
  body.refuse_unless("suffix", "", "write the model's own fill-in tokens in the prompt");
  body.refuse_unless("best_of", plan.copies, "ask for n choices with logprobs, and pick one");
  read_format(body, body.object("response_format"), plan);
  if (const std::optional<int64_t> alternatives = body.count("logprobs", 0, kMostAlternatives)) {
    body.refuse_unless("echo", false, "with logprobs, since a prompt's tokens get none");
    plan.settings["logprobs"] = *alternatives;
  }
  const bool echoes = body.flag("echo").value_or(false);
  plan.reply = std::make_unique<CompletionReply>(body, model, plan, echoes);
  return plan;
}

}  // namespace tenon::host
