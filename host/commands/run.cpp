// tenon run: one answer, or a chat.
#include <unistd.h>

#include <filesystem>

#include "chat/answer.hpp"
#include "chat/interrupts.hpp"
#include "chat/line_editor.hpp"
#include "chat/request.hpp"
#include "console.hpp"
#include "hub/hub.hpp"

namespace tenon::host {
namespace {

constexpr int64_t kRoomToAnswer = 4096;
constexpr int64_t kRoomToChat = 8192;

struct LoadedModel {
  Model model;
  Tokenizer tokenizer;
};

LoadedModel load_model(const Options& options) {
  const std::string path = locate_model(options.model);
  std::error_code absent;
  const auto written = std::filesystem::last_write_time(path, absent);
  LoadedModel loaded{Model(path), open_tokenizer(options, path)};
  // Each opens the file for itself, and the two must be of one model.
  if (std::filesystem::is_regular_file(path) && written != std::filesystem::last_write_time(path)) {
    throw std::runtime_error(path + ": the file was replaced while it was in use: run it again");
  }
  return loaded;
}

/// The context is made just long enough for the prompt and its answer.
void answer_once(const Context& context, const LoadedModel& loaded, const Options& options,
                 const OrderedJson& request) {
  const auto& [model, tokenizer] = loaded;
  const std::string json = serialized(request);
  const Tokens prompt = request.contains("messages") ? tokenizer.render_chat(json).tokens
                                                     : tokenizer.encode(request.value("text", ""));
  const OrderedJson most = request.value("max_tokens", OrderedJson());
  const int64_t room = most.is_number_integer() && most >= 0 && most <= INT32_MAX
                           ? most.get<int64_t>()
                           : kRoomToAnswer;
  const Engine engine(context, model, tokenizer,
                      session_options(model, options, std::ssize(prompt) + room));
  print_answer(context, engine, engine.submit(json), options.json);
}

class Chat {
 public:
  Chat(const Context& context, const LoadedModel& loaded, const Options& options,
       OrderedJson request)
      : context_(context),
        engine_(context, loaded.model, loaded.tokenizer,
                session_options(loaded.model, options, kRoomToChat)),
        as_json_(options.json),
        request_(std::move(request)) {
    if (request_.contains("messages")) {
      request_.emplace("drop_turns", true);
      first_turn_ = std::ssize(request_["messages"]);
    }
  }

  /// A turn that fails leaves the conversation as it was.
  void answer(const std::string& turn) {
    OrderedJson request = request_;
    add_turn(request, turn);
    const Answer reply =
        print_answer(context_, engine_, engine_.submit(serialized(request)), as_json_);
    if (request.contains("messages")) {
      OrderedJson& messages = request["messages"];
      const auto oldest = messages.begin() + first_turn_;
      messages.erase(oldest, oldest + reply.dropped_messages);
      messages.push_back(reply.message);
      request_ = std::move(request);
    }
  }

 private:
  const Context& context_;
  Engine engine_;
  bool as_json_;
  OrderedJson request_;
  int64_t first_turn_ = 0;  // after the system message
};

void chat_at_terminal(Chat& chat) {
  LineEditor editor;
  while (const std::optional<std::string> turn = editor.read_turn()) {
    const Interrupts interrupts;
    try {
      if (!turn->empty()) {
        chat.answer(*turn);
      }
    } catch (const FailedAnswer& failure) {
      notice(failure.what());
    } catch (const Error& error) {
      if (error.status() != TENON_INVALID_ARGUMENT) {
        throw;
      }
      notice(error.what());
    }
  }
}

}  // namespace

void run(const Options& options) {
  const Context context(open_runtime(options));
  const LoadedModel loaded = load_model(options);
  const bool chats = !options.raw && loaded.tokenizer.has_chat();
  if (!chats && !options.system.empty()) {
    notice("--system has no effect without a chat template");
  }
  OrderedJson request = request_of(options, chats);
  const std::optional<std::string> prompt = prompt_of(options);
  if (prompt) {
    add_turn(request, *prompt);
  }
  if (prompt || !options.chat.empty()) {
    answer_once(context, loaded, options, request);
    return;
  }
  Chat chat(context, loaded, options, std::move(request));
  if (isatty(STDIN_FILENO) != 0) {
    chat_at_terminal(chat);
    return;
  }
  for (std::string line; read_line(line);) {
    if (!line.empty()) {
      chat.answer(line);
    }
  }
}

}  // namespace tenon::host
