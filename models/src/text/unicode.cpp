#include "text/unicode.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "error.hpp"
#include "text/pattern_dialect.hpp"

namespace tenon::models {
namespace {

bool starts_with_space(std::string_view characters) {
  utf8proc_int32_t code = -1;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(characters.data()),
                   std::ssize(characters), &code);
  const utf8proc_category_t category = utf8proc_category(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

size_t count_characters(std::string_view characters) {
  return std::ranges::count_if(characters, [](char byte) { return (byte & 0xc0) != 0x80; });
}

Scan scan_character(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead >= 0x80 && (lead < 0xc2 || lead > 0xf4)) {
    return {Scan::Kind::Invalid, 1};
  }
  // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
  int low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  int high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  const size_t length = character_bytes(bytes[0]);
  for (size_t i = 1; i < length; ++i, low = 0x80, high = 0xbf) {
    if (i == bytes.size()) {
      return {Scan::Kind::Unfinished, i};
    }
    if (const auto next = static_cast<uint8_t>(bytes[i]); next < low || next > high) {
      return {Scan::Kind::Invalid, i};
    }
  }
  return {Scan::Kind::Character, length};
}

size_t valid_bytes(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    const Scan scan = scan_character(bytes.substr(at));
    if (scan.kind != Scan::Kind::Character) {
      break;
    }
    at += scan.bytes;
  }
  return at;
}

std::string_view trim_start(std::string_view characters) {
  while (starts_with_space(characters)) {
    characters.remove_prefix(character_bytes(characters[0]));
  }
  return characters;
}

std::string_view trim_end(std::string_view characters) {
  for (size_t start = characters.size(); start-- > 0;) {
    const bool continues = (characters[start] & 0xc0) == 0x80;
    if (!continues && !starts_with_space(characters.substr(start))) {
      break;
    }
    characters = continues ? characters : characters.substr(0, start);
  }
  return characters;
}

std::string normalize(std::string_view characters, std::string_view form) {
  const int options = UTF8PROC_STABLE |
                      (form.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                      (form.size() == 4 ? UTF8PROC_COMPAT : 0);
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(characters.data()),
                   std::ssize(characters), &mapped, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  if (length < 0) {
    throw Error(TENON_INVALID_ARGUMENT,
                text("the text cannot be normalized: ", utf8proc_errmsg(length)));
  }
  return {reinterpret_cast<const char*>(mapped), static_cast<size_t>(length)};
}

std::string lowercased(std::string_view characters) {
  constexpr utf8proc_int32_t kDottedI = 0x130;  // the one letter that becomes two characters
  std::string result;
  while (!characters.empty()) {
    utf8proc_int32_t code = 0;
    utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(characters.data()),
                     std::ssize(characters), &code);
    characters.remove_prefix(character_bytes(characters[0]));
    std::array<utf8proc_uint8_t, 4> bytes{};
    const utf8proc_ssize_t length = utf8proc_encode_char(utf8proc_tolower(code), bytes.data());
    result.append(reinterpret_cast<const char*>(bytes.data()), length);
    result += code == kDottedI ? "\u0307" : "";
  }
  return result;
}

Regex::Regex(const std::string& pattern, bool literal, const std::string& file) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::string source = literal ? pattern : pcre2_pattern(pattern, file);
  const uint32_t syntax =
      literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                   PCRE2_UTF | syntax, &error, &offset, nullptr);
  if (code == nullptr) {
    refuse(file, "the pattern ", pattern, " does not compile: ", pcre2_message(error));
  }
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // where this fails, matching is interpreted
}

void Regex::split(std::string_view subject,
                  const std::function<void(std::string_view, bool)>& each) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  // A usual pattern goes over a run of spaces a few times, however long that is.
  constexpr uint64_t kLeastSteps = 10'000'000;
  constexpr uint64_t kStepsForAByte = 8;
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> limits(
      nullptr, pcre2_match_context_free);
  if (const uint64_t steps = kStepsForAByte * subject.size(); steps > kLeastSteps) {
    limits.reset(pcre2_match_context_create(nullptr));
    if (limits) {
      pcre2_set_match_limit(limits.get(), std::min<uint64_t>(steps, UINT32_MAX));
    }
  }
  const auto match = [&](size_t start, uint32_t options) {
    return pcre2_match(static_cast<const pcre2_code*>(code_.get()),
                       reinterpret_cast<PCRE2_SPTR>(subject.data()), subject.size(), start,
                       PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART | options, data.get(),
                       limits.get());
  };
  for (size_t start = 0; start < subject.size();) {
    int result = match(start, 0);
    result = result == PCRE2_ERROR_JIT_STACKLIMIT ? match(start, PCRE2_NO_JIT) : result;
    if (result == PCRE2_ERROR_NOMATCH) {
      each(subject.substr(start), false);
      return;
    }
    if (result < 0) {
      throw Error(TENON_INVALID_ARGUMENT,
                  "the tokenizer's pattern failed on this text: " + pcre2_message(result));
    }
    const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(data.get());
    if (ends[0] > start) {
      each(subject.substr(start, ends[0] - start), false);
    }
    if (ends[1] > ends[0]) {
      each(subject.substr(ends[0], ends[1] - ends[0]), true);
    }
    start = ends[1];
  }
}

}  // namespace tenon::models
