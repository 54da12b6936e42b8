// Where llama.cpp only approximates the pattern of a model's makers, the table has the makers'. A
// pattern that would take quadratic time on a long run of one character has a linear equivalent.
#include "text/pre_tokenizers.hpp"

#include <algorithm>

#include "error.hpp"

namespace tenon::models {
namespace {

// The parts that most patterns are made of.
constexpr const char* kContraction = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
constexpr const char* kWordLead = R"([^\r\n\p{L}\p{N}]?)";
constexpr const char* kOneDigit = R"(\p{N})";
constexpr const char* kThreeDigits = R"(\p{N}{1,3})";
constexpr const char* kAllDigits = R"(\p{N}+)";
constexpr const char* kSigns = R"( ?[^\s\p{L}\p{N}]+[\r\n]*)";
constexpr const char* kSignsOfPaths = R"( ?[^\s\p{L}\p{N}]+[\r\n/]*)";
constexpr const char* kBlanks = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kUpperCase = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
constexpr const char* kLowerCase = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
constexpr const char* kHanAndKana = R"([\u4e00-\u9fa5\u3040-\u30ff]+)";

// The parts of one family's pattern.
constexpr const char* kAfmoeScripts =
    R"([\u2f00-\u2fdf\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff65-\uff9f]+|)"
    R"([\u0e00-\u0e7f]+|[\u0e80-\u0eff]+|[\u1780-\u17ff]+|)"
    R"([\u1000-\u109f\ua9e0-\ua9ff\uaa60-\uaa7f]+|[\u1100-\u11ff\uac00-\ud7af]+)";
constexpr const char* kBloomWords = R"( ?[^(\s|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c)]+)";
constexpr const char* kDeepSeekWords =
    R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+)";
constexpr const char* kDeepSeekScripts = R"([\u0800-\u9fa5\uac00-\ud7ff]+)";
constexpr const char* kDeepSeekSigns =
    R"(\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+)";
constexpr const char* kDeepSeekLetters =
    R"(\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293)"
    R"(\u0295-\u02af\u0370-\u0373\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c)"
    R"(\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556\u10a0-\u10c5)"
    R"(\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77)"
    R"(\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59)"
    R"(\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc)"
    R"(\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4\u1ff6-\u1ffc\u2102\u2107)"
    R"(\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139)"
    R"(\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee)"
    R"(\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e)"
    R"(\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a\x{10400}-\x{1044f})"
    R"(\x{104b0}-\x{104d3}\x{104d8}-\x{104fb}\x{10c80}-\x{10cb2}\x{10cc0}-\x{10cf2})"
    R"(\x{118a0}-\x{118df}\x{1e900}-\x{1e943}]+)";
/// Cuts a word that is all blanks, and has no line end, into powers of two.
constexpr const char* kJaisBlanks =
    R"((?:\A(?=[^\S\r\n]++\z)|\G(?!\A)))"
    R"((?:\s{512}|\s{256}|\s{128}|\s{64}|\s{32}|\s{16}|\s{8}|\s{4}|\s{1,2}))";
/// The letters and marks of each case, but for Han.
constexpr const char* kKimiUpperCase = R"([^\p{Han}\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}])";
constexpr const char* kKimiLowerCase = R"([^\p{Han}\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}])";
constexpr const char* kYoutuScripts =
    R"([\uac00-\ud7a3\u3131-\u318e]+|)"
    R"([\uff01\u2026\u201c\u201d\u2018\u2019\u2014\uff1a\uff1b\uff0c\u3001-\u303f\ufe30-\ufe4f]+|)"
    R"([\u3105-\u312f]+|[\u4e00-\u9fa5\u3040-\u30ff]+)";

/// GPT-4's shape: contractions, letters, digits, signs and blanks.
std::string plain_words(std::string_view digits, std::string_view letters = R"(\p{L}+)",
                        std::string_view signs = kSigns) {
  return text(kContraction, "|", kWordLead, letters, "|", digits, "|", signs, "|", kBlanks);
}

/// GPT-4o's words, which also end where the case changes.
std::string cased_letters(std::string_view suffix, std::string_view upper = kUpperCase,
                          std::string_view lower = kLowerCase) {
  return text(kWordLead, upper, "*", lower, "+", suffix, "|", kWordLead, upper, "+", lower, "*",
              suffix);
}

std::string cased_words(std::string_view suffix, std::string_view digits) {
  return text(cased_letters(suffix), "|", digits, "|", kSignsOfPaths, "|", kBlanks);
}

std::vector<PreTokenizer> make_pre_tokenizers() {
  using enum PreTokenizer::Trait;
  const std::string contracted = text(kContraction, "?");
  const std::string gpt4o = cased_words(contracted, kThreeDigits);
  const std::string llama3 = plain_words(kThreeDigits);
  const std::string qwen2 = plain_words(kOneDigit);
  const std::string deepseek3 = text(kDeepSeekWords, R"([\r\n]*|)", kBlanks);
  return {
      // After GPT-2.
      {{"gpt-2", "phi-2", "a.x-4.0", "exaone4", "gigachat", "granite-docling", "jais", "jina-de",
        "jina-es", "jina-v1-en", "mellum", "roberta-bpe", "trillion"},
       {{kGpt2Words}}},
      {{"jina-v2-code", "jina-v2-de", "jina-v2-es"}, {{kGpt2Words}}, 0, "<mask>"},
      {{"modern-bert"}, {{kGpt2Words}}, 0, "[MASK]"},
      {{"olmo", "mpt"}, {{kGpt2Words}}, kComposed},
      {{"smollm", "codeshell", "exaone", "mellum2", "minerva-7b", "refact", "starcoder"},
       {{kOneDigit}, {kGpt2Words}}},
      {{"command-r"}, {{kOneDigit}, {kGpt2Words}}, kComposed},
      {{"falcon"}, {{R"([\p{P}$+<=>^~|`]+)"}, {kGpt2Words}, {"[0-9]{3}"}}},
      {{"default"}, {{R"([\p{P}$+<=>^~|]+)"}, {kGpt2Words}, {kAllDigits}, {"[0-9]{3}"}}},
      {{"chameleon"},
       {{"<sentinel:[0-9]+>"},
        {"IMGIMG[A-I]{1,4}Z"},
        {R"([\t\n]| {4}| {2})"},
        {kOneDigit},
        {kOnePunctuation},
        {kGpt2Words}},
       kFirstToken},

      // After GPT-4.
      {{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "jina-v5-nano", "lfm2",
        "midm-2.0"},
       {{llama3}},
       kWholeWords | kFirstToken},
      {{"glm4", "glm5"}, {{llama3}}, kWholeWords},
      {{"smaug-bpe", "chatglm-bpe", "dbrx"}, {{llama3}}},
      {{"qwen2", "deepseek-r1-qwen"}, {{qwen2}}, kComposed},
      {{"stablelm2", "bailingmoe", "bailingmoe2", "domyn-edge", "f2llmv2", "grok-2", "hunyuan",
        "kormo", "llada-moe", "megrez", "solar-open"},
       {{qwen2}}},
      {{"qwen35"},
       {{plain_words(kOneDigit, R"([\p{L}\p{M}]+)", R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)")}},
       kComposed},
      {{"exaone-moe"},
       {{plain_words(kOneDigit, R"(\p{L}(?:[\p{L}\p{M}]++| (?=\p{L}))*+)",
                     R"( ?[^\s\p{L}\p{N}]+[\r\n/]?)")}}},
      {{"jais-2"}, {{llama3}, {kJaisBlanks}}},
      {{"k2-horizon"}, {{plain_words(kThreeDigits, R"([\p{L}\p{M}\u200c\u200d]+)")}}},
      {{"laguna"}, {{R"(\n+)"}, {qwen2}}},
      {{"minicpm5"}, {{kThreeDigits}, {plain_words(kAllDigits)}}, kWholeWords},
      {{"seed-coder"}, {{plain_words(kOneDigit, R"(\p{L}+)", R"( ?[^\s\p{L}\p{N}]+)")}}},
      {{"ufakzeka"}, {{text(kWordLead, R"(\p{L}+|\p{N}|)", kSigns, "|", kBlanks)}}},

      // After GPT-4o.
      {{"gpt-4o", "kanana2", "llama4", "minimax-m2", "talkie"}, {{gpt4o}}},
      {{"inkling2", "granite-embed-multi-97m"}, {{gpt4o}}, kWholeWords},
      {{"tekken", "pixtral"}, {{cased_words("", kOneDigit)}}, kWholeWords | kFirstToken},
      {{"tekken-num3"},
       {{cased_words("", kAllDigits)}, {kAllDigits, true}},
       kWholeWords | kFirstToken},
      {{"tiny_aya", "cohere2moe"}, {{R"((?<!\d)\d++\b)"}, {R"(\A\d++\z)", true}, {gpt4o}}},
      {{"youtu"}, {{kYoutuScripts}, {cased_words(contracted, kOneDigit)}}, kWholeWords},
      {{"flint"},
       {{kThreeDigits},
        {kHanAndKana},
        {text(cased_letters(contracted), R"(| ?[\p{P}\p{S}]+[\r\n]*|)", kBlanks)}}},
      {{"kimi-k2"},
       {{text(R"(\p{Han}+|)", cased_letters(contracted, kKimiUpperCase, kKimiLowerCase), "|",
              kThreeDigits, "|", kSigns, "|", kBlanks)}}},

      // After DeepSeek.
      {{"deepseek-llm"},
       {{R"([\r\n])"},
        {kDeepSeekLetters},
        {kDeepSeekSigns},
        {R"((?<!\s)\s++\z)"},
        {kDeepSeekScripts},
        {kAllDigits}}},
      {{"deepseek-coder"},
       {{R"([\r\n])"}, {R"(\s?\p{L}+)"}, {R"(\s?\p{P}+)"}, {kDeepSeekScripts}, {kOneDigit}}},
      {{"deepseek-v3", "hunyuan-dense", "hy_v4", "joyai-llm"},
       {{kThreeDigits}, {kHanAndKana}, {deepseek3}}},
      {{"spark2_5"},
       {{kThreeDigits},
        {kHanAndKana},
        {text(kDeepSeekWords, R"(|[\r\n]|\s+(?!\S)|\s+)")},
        {kOneDigit}}},
      {{"afmoe"}, {{R"(\d+)"}, {R"(\d+)", true}, {kAfmoeScripts}, {deepseek3}}},

      // After BLOOM.
      {{"bloom", "gpt3-finnish", "poro-chat"}, {{kBloomWords}}},
      {{"viking"}, {{kBloomWords}, {kOneDigit}}},

      // Their pieces may span words.
      {{"superbpe"}, {{kAllDigits}, {R"(\d+)", true}}},
      {{"zonos3"}, {{R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S))"}}},
      {{"gemma4", "granite-embed-multi-311m"}, {}, kSpaceMarks | kFirstToken},
      {{"sarvam-moe", "domyn-small"}, {}, kSpaceMarks},
  };
}

}  // namespace

void PreTokenizer::add_stages(Tokenizer& tokenizer) const {
  if (has(kComposed)) {
    tokenizer.normalizers.push_back(normalizing("NFC"));
  }
  for (const Cut& cut : cuts) {
    const Regex pattern(cut.pattern, false, tokenizer.file);
    tokenizer.splitters.push_back(cut.in_thousands ? splitting_thousands(pattern)
                                                   : splitting(pattern));
  }
  if (has(kSpaceMarks)) {
    tokenizer.normalizers.push_back(marking_spaces());
  } else {
    tokenizer.splitters.push_back(rewriting(spell_bytes));
  }
  tokenizer.word_model.byte_fallback = has(kSpaceMarks);
  tokenizer.word_model.whole_words_first = has(kWholeWords);
}

const std::vector<PreTokenizer>& pre_tokenizers() {
  static const std::vector<PreTokenizer> all = make_pre_tokenizers();
  return all;
}

const PreTokenizer* find_pre_tokenizer(std::string_view name) {
  const auto found = std::ranges::find_if(pre_tokenizers(), [&](const PreTokenizer& each) {
    return std::ranges::count(each.names, name) > 0;
  });
  return found == pre_tokenizers().end() ? nullptr : &*found;
}

}  // namespace tenon::models
