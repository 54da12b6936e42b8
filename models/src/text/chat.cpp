#include "text/chat.hpp"

#include <algorithm>
#include <utility>

#include "error.hpp"

namespace tenon::models {
namespace {

using Turns = std::vector<Turn>;

bool mentions(const Tokenizer& tokenizer, std::string_view marker) {
  return tokenizer.chat_template.find(marker) != std::string::npos;
}

std::string trimmed(std::string_view content) { return std::string(trim_end(trim_start(content))); }

/// The system message that a ChatML template spells out for conversations that have none.
std::string default_system_message(std::string_view source) {
  constexpr std::string_view kStart = "<|im_start|>system";
  for (size_t at = 0; (at = source.find(kStart, at)) != std::string_view::npos;) {
    at += kStart.size();
    std::string_view message = source.substr(at, source.find("<|im_end|>", at) - at);
    message.remove_prefix(message.starts_with("\\n")  ? 2
                          : message.starts_with('\n') ? 1
                                                      : message.size());
    if (!message.empty() && message.find_first_of("{}+") == std::string_view::npos) {
      return std::string(message);
    }
  }
  return "";
}

std::string chatml(const Tokenizer& tokenizer, const Turns& turns) {
  const auto framed = [](const Turn& turn) {
    return text("<|im_start|>", turn.role, "\n", turn.content, "<|im_end|>\n");
  };
  const std::string system = default_system_message(tokenizer.chat_template);
  std::string all = mentions(tokenizer, "bos_token") ? tokenizer.first_token : "";
  all += system.empty() || turns[0].role == "system" ? "" : framed({"system", system});
  for (const Turn& turn : turns) {
    all += framed(turn);
  }
  return all + "<|im_start|>assistant\n";
}

std::string llama3(const Tokenizer& tokenizer, const Turns& turns) {
  const auto header = [](const std::string& role) {
    return text("<|start_header_id|>", role, "<|end_header_id|>\n\n");
  };
  std::string all = tokenizer.first_token;
  for (const Turn& turn : turns) {
    all += text(header(turn.role), trimmed(turn.content), "<|eot_id|>");
  }
  return all + header("assistant");
}

std::string zephyr(const Tokenizer& tokenizer, const Turns& turns) {
  std::string all;
  for (const Turn& turn : turns) {
    all += text("<|", turn.role, "|>\n", turn.content, tokenizer.last_token, "\n");
  }
  return all + "<|assistant|>\n";
}

std::string llama2(const Tokenizer& tokenizer, const Turns& turns) {
  std::string all;
  std::string system;
  for (const Turn& turn : turns) {
    if (turn.role == "system") {
      system = text("<<SYS>>\n", turn.content, "\n<</SYS>>\n\n");
    } else if (turn.role == "user") {
      all += text(tokenizer.first_token, "[INST] ",
                  trimmed(std::exchange(system, "") + turn.content), " [/INST]");
    } else {
      all += text(" ", trimmed(turn.content), " ", tokenizer.last_token);
    }
  }
  return all;
}

// Mistral's versions differ in the spaces beside their markers, and in where the system message
// goes.
std::string mistral(const Tokenizer& tokenizer, const Turns& turns) {
  const auto space_if = [&](std::string_view marker) {
    return mentions(tokenizer, marker) ? " " : "";
  };
  std::string all = tokenizer.first_token;
  std::string system;
  for (const Turn& turn : turns) {
    if (turn.role == "system" && mentions(tokenizer, "[SYSTEM_PROMPT]")) {
      all +=
          text("[SYSTEM_PROMPT]", space_if("[SYSTEM_PROMPT] "), turn.content, "[/SYSTEM_PROMPT]");
    } else if (turn.role == "system") {
      system = turn.content + "\n\n";
    } else if (turn.role == "user") {
      all += text(space_if("' [INST]"), "[INST]", space_if("[INST] "),
                  mentions(tokenizer, "loop.last") && &turn != &turns.back()
                      ? ""
                      : std::exchange(system, ""),
                  turn.content, space_if(" [/INST]"), "[/INST]");
    } else {
      all += text(space_if("[INST] "), trimmed(turn.content), tokenizer.last_token);
    }
  }
  return all;
}

struct Format {
  std::string_view marker;
  std::string (*render)(const Tokenizer&, const Turns&);
  std::string_view end_of_turn;  // empty: the model's last token
};

constexpr std::array<Format, 5> kFormats{{{"<|im_start|>", chatml, "<|im_end|>"},
                                          {"<|start_header_id|>", llama3, "<|eot_id|>"},
                                          {"<<SYS>>", llama2, ""},
                                          {"[INST]", mistral, ""},
                                          {"<|user|>", zephyr, ""}}};

const Format* find_format(const Tokenizer& tokenizer) {
  const auto* found = std::ranges::find_if(
      kFormats, [&](const Format& each) { return mentions(tokenizer, each.marker); });
  // These formats share a marker with a known one, and differ from it.
  const bool lookalike = mentions(tokenizer, "<|im_sep|>") || mentions(tokenizer, "<|end|>");
  return found == kFormats.end() || lookalike ? nullptr : found;
}

}  // namespace

std::string render_chat(const Tokenizer& tokenizer, const Turns& turns) {
  const Format* format = find_format(tokenizer);
  if (format == nullptr) {
    refuse(tokenizer.file,
           tokenizer.chat_template.empty()
               ? "it has no chat template"
               : "its chat template is none of ChatML, Llama 2, Llama 3, Mistral and Zephyr",
           ": give the prompt as raw text");
  }
  require(!turns.empty(), "a conversation needs a message");
  for (const Turn& turn : turns) {
    require(turn.role == "system" || turn.role == "user" || turn.role == "assistant", "the role \"",
            turn.role, "\" is none of system, user and assistant");
  }
  return format->render(tokenizer, turns);
}

std::string end_of_turn(const Tokenizer& tokenizer) {
  const Format* format = find_format(tokenizer);
  return std::string(format != nullptr ? format->end_of_turn : "");
}

}  // namespace tenon::models
