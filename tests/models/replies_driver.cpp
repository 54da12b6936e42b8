// Stands in for a model, for test_constraints.py and test_replies.py: replies_driver TOKENIZER.
// Each line of the input is a job in JSON, and gets one line back.
#include <bit>
#include <chrono>
#include <iostream>
#include <random>
#include <utility>

#include "chat/prompt.hpp"
#include "chat/templates.hpp"
#include "constraints/constraint.hpp"
#include "error.hpp"
#include "replies/reader.hpp"

namespace tenon::models {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Driver {
 public:
  /// The model has more rows than the tokenizer has tokens, as most do.
  explicit Driver(const char* path)
      : tokenizer_(std::make_shared<Tokenizer>(Tokenizer::open(path))),
        vocabulary_(std::ssize(tokenizer_->bytes_of) + 5),
        constraints_(tokenizer_, vocabulary_),
        mask_((vocabulary_ + 31) / 32) {}

  OrderedJson run(const OrderedJson& job) {
    if (job.contains("template")) {
      *tokenizer_ = with_template(*tokenizer_, {"template", job["template"]});
    }
    request_ = job["request"];
    prompt_ = request_.contains("messages") ? render_chat(*tokenizer_, request_).text : "";
    if (job.contains("read")) {
      return read(job["read"]);
    }
    if (job.contains("check")) {
      return allows_whole(job["check"]);
    }
    OrderedJson walks = OrderedJson::array();
    while (walks.size() < job["walks"]) {
      walks.push_back(walk(job["hints"]));
    }
    return walks;
  }

 private:
  /// The parts that each token gives, and then those of the end.
  OrderedJson read(const Tokens& tokens) {
    ReplyReader reader(tokenizer_, request_, prompt_);
    std::vector<ReplyPart> all;
    OrderedJson parts = OrderedJson::array();
    for (size_t step = 0; step <= tokens.size(); ++step) {
      for (ReplyPart& part : step < tokens.size() ? reader.push(tokens[step]) : reader.finish()) {
        parts.push_back({{"step", step}, {"kind", part.kind}, {"text", part.text}});
        all.push_back(std::move(part));
      }
    }
    return {{"parts", parts}, {"message", assistant_message(*tokenizer_, all)}};
  }

  bool allowed(int64_t token) const { return (mask_[token / 32] >> (token % 32) & 1) != 0; }

  bool allows_whole(const Tokens& tokens) {
    std::optional<Constraint> constraint = constraints_.for_request(request_, prompt_);
    if (!constraint) {
      return true;
    }
    for (const int32_t token : tokens) {
      if (constraint->fill_mask(mask_) && !allowed(token)) {
        return false;
      }
      constraint->accept(token);
    }
    constraint->fill_mask(mask_);
    return allowed(*tokenizer_->ends.begin());
  }

  int32_t any_allowed() {
    Tokens all;
    for (size_t word = 0; word < mask_.size(); ++word) {
      for (uint32_t bits = mask_[word]; bits != 0; bits &= bits - 1) {
        all.push_back(static_cast<int32_t>(32 * word) + std::countr_zero(bits));
      }
    }
    return all.at(random_() % all.size());
  }

  /// Chance alone would seldom close a string, so a walk often follows a hint while it may.
  int32_t choose(const std::vector<Tokens>& hints, std::span<const int32_t>& hint) {
    for (int tries = 0; tries < 3 && (hint.empty() || !allowed(hint[0])); ++tries) {
      hint = random_() % 4 == 0 ? hints[random_() % hints.size()] : std::span<const int32_t>();
    }
    if (hint.empty() || !allowed(hint[0])) {
      hint = {};
      return any_allowed();
    }
    return std::exchange(hint, hint.subspan(1))[0];
  }

  OrderedJson walk(const std::vector<Tokens>& hints) {
    constexpr size_t kMostTokens = 1500;
    const Clock::time_point start = Clock::now();
    Constraint constraint = constraints_.for_request(request_, prompt_).value();
    std::vector<double> seconds{seconds_since(start)};
    Tokens tokens;
    bool ended = false;
    for (std::span<const int32_t> hint; !ended && tokens.size() < kMostTokens;) {
      const Clock::time_point before = Clock::now();
      constraint.fill_mask(mask_);
      seconds.push_back(seconds_since(before));
      const int32_t token = choose(hints, hint);
      require(token < std::ssize(tokenizer_->bytes_of), "a row without a token was allowed");
      constraint.accept(token);
      ended = tokenizer_->ends.contains(token);
      if (!ended) {
        tokens.push_back(token);
      }
    }
    return {{"ended", ended},
            {"tokens", tokens},
            {"seconds", seconds},
            {"message", read(tokens)["message"]}};
  }

  std::shared_ptr<Tokenizer> tokenizer_;
  int64_t vocabulary_;
  Constraints constraints_;
  std::vector<uint32_t> mask_;
  std::mt19937 random_;
  OrderedJson request_;
  std::string prompt_;
};

}  // namespace
}  // namespace tenon::models

int main(int, char** arguments) {
  using tenon::models::OrderedJson;
  tenon::models::Driver driver(arguments[1]);
  for (std::string line; std::getline(std::cin, line);) {
    OrderedJson answer;
    try {
      answer["result"] = driver.run(tenon::models::parse_ordered(line, "the job"));
    } catch (const tenon::Error& error) {
      answer["error"] = error.what();
    }
    std::cout << answer << '\n' << std::flush;
  }
}
