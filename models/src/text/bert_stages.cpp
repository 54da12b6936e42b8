#include "text/bert_stages.hpp"

namespace tenon::models {
namespace {

constexpr const char* kBertControls = R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\ufffd])";
constexpr const char* kBertHan =
    R"([\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\x{20000}-\x{2a6df}\x{2a700}-\x{2b81f})"
    R"(\x{2b920}-\x{2ceaf}\x{2f800}-\x{2fa1f}])";

Normalizer putting_spaces_around(Regex pattern) {
  return [pattern = std::move(pattern)](std::string_view characters) {
    std::string result;
    pattern.split(characters, [&](std::string_view part, bool matched) {
      const std::string_view space = matched ? " " : "";
      result.append(space).append(part).append(space);
    });
    return result;
  };
}

}  // namespace

void BertNormalizer::add_stages(Tokenizer& tokenizer) const {
  std::vector<Normalizer>& stages = tokenizer.normalizers;
  if (cleans) {
    stages.push_back(replacing({kBertControls, false, tokenizer.file}, ""));
    stages.push_back(replacing({R"(\s)", false, tokenizer.file}, " "));
  }
  if (spaces_han) {
    stages.push_back(putting_spaces_around({kBertHan, false, tokenizer.file}));
  }
  if (strips_accents) {
    stages.push_back(normalizing("NFD"));
    stages.push_back(replacing({R"(\p{Mn})", false, tokenizer.file}, ""));
  }
  if (lowers) {
    stages.emplace_back(lowercased);
  }
}

void add_bert_splitters(Tokenizer& tokenizer) {
  tokenizer.splitters.push_back(splitting({R"(\s+)", false, tokenizer.file}, Keep::Removed));
  tokenizer.splitters.push_back(splitting({kOnePunctuation, false, tokenizer.file}));
}

}  // namespace tenon::models
