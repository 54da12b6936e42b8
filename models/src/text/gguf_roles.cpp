#include "text/gguf_roles.hpp"

#include <algorithm>

#include "error.hpp"
#include "text/tokenizer.hpp"

namespace tenon::models {
namespace {

using Texts = std::initializer_list<std::string_view>;

constexpr auto kKnownEnds = std::to_array<std::string_view>({"</s>",
                                                             "<EOT>",
                                                             "_<EOT>",
                                                             "<end_of_turn>",
                                                             "<end_of_utterance>",
                                                             "<eos>",
                                                             "<turn|>",
                                                             "<|call|>",
                                                             "<|calls|>",
                                                             "<|end|>",
                                                             "<|end_of_text|>",
                                                             "<|endoftext|>",
                                                             "<|eom_id|>",
                                                             "<|eot|>",
                                                             "<|eot_id|>",
                                                             "<|flush|>",
                                                             "<|ifm|im_end|>",
                                                             "<|im_end|>",
                                                             "<|return|>",
                                                             "<|tool_response>",
                                                             "<｜end▁of▁sentence｜>",
                                                             "[EOS]",
                                                             "[EOT]",
                                                             "[e~["});

class RoleReader {
 public:
  RoleReader(const Gguf& gguf, const WordModel& word_model, size_t count)
      : gguf_(gguf), word_model_(word_model), count_(static_cast<double>(count)) {}

  TokenRoles read() {
    const std::optional<std::string_view> model = gguf_.string("tokenizer.ggml.model");
    read_named_roles(model.value_or(""));
    roles_.ends = {roles_.last, by_key("eot"), by_key("eom")};
    read_fill_in_the_middle();
    for (const std::string_view piece : kKnownEnds) {
      add_end(piece);
    }
    if (gguf_.string("tokenizer.ggml.pre") == "flint") {
      add_end("<|user|>");
      add_end("<|observation|>");
    }
    // Qwen has it as an ordinary word, and a user's HTML must stay text.
    if (model == "gpt2") {
      roles_.kinds.erase(word_model_.find("</s>"));
    }
    // Gemma has it as a tag of HTML, which ends nothing.
    const bool is_gemma = has("<end_of_turn>") || has("<|tool_response>");
    if (is_gemma && word_model_.find("</s>") != roles_.last) {
      roles_.ends.erase(word_model_.find("</s>"));
      roles_.kinds.erase(word_model_.find("</s>"));
      if (has("<|tool_response>")) {
        set_kind("</s>", kNormal);  // as in llama.cpp, whatever type Gemma 4's file gives it
      }
    }
    // In the Harmony format it ends one message of an answer, which goes on.
    if ((has("<|call|>") || has("<|calls|>")) && (has("<|return|>") || has("<|flush|>"))) {
      roles_.ends.erase(word_model_.find("<|end|>"));
      set_kind("<|end|>", kUserDefined);
    }
    roles_.ends.erase(kNoToken);
    return roles_;
  }

 private:
  int32_t in_range(double id) const {
    return id >= 0 && id < count_ ? static_cast<int32_t>(id) : kNoToken;
  }

  int32_t by_key(std::string_view role, int32_t otherwise = kNoToken) const {
    const int32_t id =
        in_range(gguf_.number(text("tokenizer.ggml.", role, "_token_id")).value_or(kNoToken));
    return id != kNoToken ? id : otherwise;
  }

  bool has(std::string_view piece) const { return word_model_.find(piece) != kNoToken; }

  void set_kind(std::string_view piece, TokenKind kind) {
    if (has(piece)) {
      roles_.kinds[word_model_.find(piece)] = kind;
    }
  }

  void add_end(std::string_view piece) {
    roles_.ends.insert(word_model_.find(piece));
    set_kind(piece, kControl);
  }

  /// Where keys are missing, the ids are those of the first Llama's vocabulary, or BERT's.
  void read_named_roles(std::string_view model) {
    if (model == "bert") {
      roles_.first = by_key("bos", in_range(101));
      roles_.last = by_key("seperator", in_range(102));  // as GGUF spells it
      roles_.unknown = by_key("unknown", in_range(100));
    } else {
      roles_.first = by_key("bos", model == "llama" ? in_range(1) : kNoToken);
      roles_.last = by_key("eos", model == "llama" ? in_range(2) : kNoToken);
    }
  }

  /// Where no key names the token, the first of the texts is it, and becomes a control token.
  int32_t or_by_text(int32_t named, Texts texts) {
    const auto* found = std::ranges::find_if(texts, [&](auto each) { return has(each); });
    if (named != kNoToken || found == texts.end()) {
      return named;
    }
    set_kind(*found, kControl);
    return word_model_.find(*found);
  }

  /// Padding, and the start of another repository or file, end a generation.
  void read_fill_in_the_middle() {
    or_by_text(by_key("fim_pre", by_key("prefix")),
               {"<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>",
                "▁<PRE>", "<|code_prefix|>", "<|prefix|>", "<|plamo:fim_prefix|>"});
    or_by_text(by_key("fim_suf", by_key("suffix")),
               {"<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>",
                "▁<SUF>", "<|code_suffix|>", "<|suffix|>", "<|plamo:fim_suffix|>"});
    or_by_text(by_key("fim_mid", by_key("middle")),
               {"<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>",
                "▁<MID>", "<|code_middle|>", "<|middle|>", "<|plamo:fim_middle|>"});
    roles_.ends.insert(
        {or_by_text(by_key("fim_pad"), {"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"}),
         or_by_text(by_key("fim_rep"),
                    {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"}),
         or_by_text(by_key("fim_sep"), {"<|file_sep|>", "<|plamo:file_separator|>"})});
  }

  const Gguf& gguf_;
  const WordModel& word_model_;
  double count_;
  TokenRoles roles_;
};

}  // namespace

TokenRoles read_token_roles(const Gguf& gguf, const WordModel& word_model, size_t count) {
  return RoleReader(gguf, word_model, count).read();
}

bool is_known_end(std::string_view piece) { return std::ranges::count(kKnownEnds, piece) > 0; }

}  // namespace tenon::models
