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
  RoleReader(const Gguf& gguf, const Bpe& bpe, size_t count)
      : gguf_(gguf), bpe_(bpe), count_(static_cast<double>(count)) {}

  TokenRoles read() {
    const bool byte_level = gguf_.string("tokenizer.ggml.model") == "gpt2";
    roles_.first = by_key("bos", byte_level ? kNoToken : in_range(1));
    roles_.last = by_key("eos", byte_level ? kNoToken : in_range(2));
    roles_.ends = {roles_.last, by_key("eot"), by_key("eom")};
    read_fill_in_the_middle();
    for (const std::string_view piece : kKnownEnds) {
      roles_.ends.insert(bpe_.find(piece));
      set_kind(piece, kControl);
    }
    // Qwen has it as an ordinary word, and a user's HTML must stay text.
    if (byte_level) {
      roles_.kinds.erase(bpe_.find("</s>"));
    }
    // In the Harmony format it ends one message of an answer, which goes on.
    if ((has("<|call|>") || has("<|calls|>")) && (has("<|return|>") || has("<|flush|>"))) {
      roles_.ends.erase(bpe_.find("<|end|>"));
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

  bool has(std::string_view piece) const { return bpe_.find(piece) != kNoToken; }

  void set_kind(std::string_view piece, TokenKind kind) {
    if (has(piece)) {
      roles_.kinds[bpe_.find(piece)] = kind;
    }
  }

  /// Where no key names the token, the first of the texts is it, and becomes a control token.
  int32_t or_by_text(int32_t named, Texts texts) {
    const auto* found = std::ranges::find_if(texts, [&](auto each) { return has(each); });
    if (named != kNoToken || found == texts.end()) {
      return named;
    }
    set_kind(*found, kControl);
    return bpe_.find(*found);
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
  const Bpe& bpe_;
  double count_;
  TokenRoles roles_;
};

}  // namespace

TokenRoles read_token_roles(const Gguf& gguf, const Bpe& bpe, size_t count) {
  return RoleReader(gguf, bpe, count).read();
}

bool is_known_end(std::string_view piece) { return std::ranges::count(kKnownEnds, piece) > 0; }

}  // namespace tenon::models
