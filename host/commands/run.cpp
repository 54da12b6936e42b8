// tenon run: one answer, or a chat.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "commands/commands.hpp"
#include "console.hpp"
#include "hub/hub.hpp"

namespace tenon::host {
namespace {

constexpr int64_t kRoomToAnswer = 4096;
constexpr int64_t kRoomToChat = 8192;

class Generator {
 public:
  Generator(const Options& options, const Tokenizer& tokenizer, const Context& context,
            Session session)
      : options_(options),
        tokenizer_(tokenizer),
        context_(context),
        session_(std::move(session)),
        sampler_(options.sampling) {}

  /// Streams the continuation of a prompt to standard output, and returns it.
  std::string answer(const Tokens& prompt, bool trims_start) {
    session_.plan(1);  // so that the speed is that of decoding, not of compiling
    const Stopwatch reading;
    const int64_t fresh = take(prompt);
    int32_t token = session_.sample(sampler_);
    const double prompt_seconds = reading.seconds();

    const Stopwatch writing;
    const TextStream stream(tokenizer_);
    std::string all;
    const auto show = [&](std::string piece) {
      piece.erase(0, trims_start && all.empty() ? piece.find_first_not_of(' ') : 0);
      all += piece;
      std::cout << piece;
      flush_output();
    };
    int64_t steps = 0;
    bool full = false;
    while (options_.most_tokens != 0 && !tokenizer_.is_end(token)) {
      show(stream.push(token));
      full = std::ssize(fed_) == session_.info().context_length;
      if (steps + 1 == options_.most_tokens || full) {
        break;
      }
      session_.feed(fed_.emplace_back(token));
      token = session_.sample(sampler_);
      ++steps;
    }
    show(stream.flush());
    std::cout << '\n';
    flush_output();
    if (full && steps + 1 != options_.most_tokens) {
      notice("the context of " + std::to_string(fed_.size()) + " tokens is full");
    }
    std::cerr << "[" << context_.device().id << ": " << fresh << " prompt tokens in "
              << fixed(prompt_seconds, 2) << " s";
    if (steps > 0) {
      std::cerr << ", then " << fixed(static_cast<double>(steps) / writing.seconds(), 1)
                << " tokens per second";
    }
    std::cerr << "]\n";
    return all;
  }

 private:
  /// Feeds what the cache does not hold yet, and returns how many tokens that is.
  int64_t take(const Tokens& prompt) {
    const int64_t common = std::ranges::mismatch(prompt, fed_).in1 - prompt.begin();
    const int64_t kept = std::min(common, std::ssize(prompt) - 1);
    session_.rewind(kept);
    session_.feed(std::span(prompt).subspan(kept));
    fed_ = prompt;
    return std::ssize(prompt) - kept;
  }

  const Options& options_;
  const Tokenizer& tokenizer_;
  const Context& context_;
  Session session_;
  Sampler sampler_;
  Tokens fed_;
};

void require_fit(const std::string& what, const Tokens& prompt, int64_t context_length) {
  if (prompt.empty()) {
    throw std::runtime_error("the prompt is empty");
  }
  if (std::ssize(prompt) > context_length) {
    throw std::runtime_error("the " + what + " has " + std::to_string(prompt.size()) +
                             " tokens, and the context holds " + std::to_string(context_length) +
                             ": see --context-length");
  }
}

}  // namespace

void run(const Options& options) {
  const Context context(open_runtime(options));
  const std::string path = locate_model(options.model);
  std::error_code absent;
  const auto written = std::filesystem::last_write_time(path, absent);
  const Model model(path);
  const Tokenizer tokenizer(path);
  // Each opens the file for itself, and the two must be of one model.
  if (std::filesystem::is_regular_file(path) && written != std::filesystem::last_write_time(path)) {
    throw std::runtime_error(path + ": the file was replaced while it was in use: run it again");
  }
  const bool chats = !options.raw && tokenizer.has_chat();
  std::vector<Message> conversation;
  if (!options.system.empty()) {
    conversation.push_back({"system", options.system});
  }
  const auto prompt_for = [&](const std::string& line) {
    conversation.push_back({"user", line});
    Tokens prompt = chats ? tokenizer.encode_chat(conversation) : tokenizer.encode(line);
    const int64_t most =
        std::min(model.info().context_length, options.text ? INT64_MAX : kRoomToChat);
    require_fit(options.text ? "prompt" : "conversation", prompt,
                options.context_length > 0 ? options.context_length : most);
    return prompt;
  };
  if (!chats && !options.system.empty()) {
    notice("--system has no effect without a chat template");
  }

  if (options.text) {
    const Tokens prompt = prompt_for(*options.text);
    const int64_t room = options.most_tokens >= 0 ? options.most_tokens : kRoomToAnswer;
    Generator(options, tokenizer, context,
              open_session(context, model, options, std::ssize(prompt) + room))
        .answer(prompt, chats);
    return;
  }
  Generator generator(options, tokenizer, context,
                      open_session(context, model, options, kRoomToChat));
  const bool at_terminal = isatty(STDIN_FILENO) != 0;
  for (std::string line; std::cerr << (at_terminal ? "> " : ""), read_line(line);) {
    if (!line.empty()) {
      std::string answer = generator.answer(prompt_for(line), chats);
      conversation.push_back({"assistant", std::move(answer)});
    }
  }
}

}  // namespace tenon::host
