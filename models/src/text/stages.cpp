#include "text/stages.hpp"

#include <array>
#include <charconv>

namespace tenon::models {
namespace {

/// Printable Latin-1 bytes keep their code point, and the others follow from U+0100 on.
constexpr std::array<uint16_t, 256> kCodeOfByte = [] {
  std::array<uint16_t, 256> codes{};
  uint16_t spare = 256;
  for (uint16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    codes[byte] = printable ? byte : spare++;
  }
  return codes;
}();

constexpr std::array<int16_t, 324> kByteOfCode = [] {
  std::array<int16_t, 324> bytes{};
  bytes.fill(-1);
  for (int16_t byte = 0; byte < 256; ++byte) {
    bytes[kCodeOfByte[byte]] = byte;
  }
  return bytes;
}();

}  // namespace

Normalizer normalizing(std::string form) {
  return
      [form = std::move(form)](std::string_view characters) { return normalize(characters, form); };
}

Normalizer replacing(Regex pattern, std::string replacement) {
  return [pattern = std::move(pattern),
          replacement = std::move(replacement)](std::string_view characters) {
    std::string result;
    pattern.split(characters, [&](std::string_view part, bool matched) {
      result += matched ? replacement : part;
    });
    return result;
  };
}

Normalizer prepending(std::string prefix) {
  return [prefix = std::move(prefix)](std::string_view characters) {
    return characters.empty() ? std::string() : std::string(prefix).append(characters);
  };
}

Normalizer marking_spaces() { return replacing({" ", true, ""}, std::string(kSpaceMark)); }

Splitter splitting(Regex pattern, Keep keep, bool invert) {
  return [pattern = std::move(pattern), keep, invert](std::string_view word, bool /*first*/,
                                                      Words& words) {
    const size_t start = words.size();
    bool after_match = false;
    pattern.split(word, [&](std::string_view part, bool found) {
      const bool matched = found != invert;
      const bool joins = (keep == Keep::MergedWithPrevious && matched && !after_match) ||
                         (keep == Keep::MergedWithNext && !matched && after_match) ||
                         (keep == Keep::Contiguous && matched == after_match);
      if (joins && words.size() > start) {
        words.back() += part;
      } else if (keep != Keep::Removed || !matched) {
        words.emplace_back(part);
      }
      after_match = matched;
    });
  };
}

Splitter splitting_thousands(Regex digits) {
  return [digits = std::move(digits)](std::string_view word, bool /*first*/, Words& words) {
    words.emplace_back();
    digits.split(word, [&](std::string_view part, bool matched) {
      for (size_t left = count_characters(part); left > 0; --left) {
        if (matched && left % 3 == 0 && !words.back().empty()) {
          words.emplace_back();
        }
        const size_t bytes = character_bytes(part[0]);
        words.back() += part.substr(0, bytes);
        part.remove_prefix(bytes);
      }
    });
  };
}

Splitter spacing(std::string mark, bool first_word_only) {
  return
      [mark = std::move(mark), first_word_only](std::string_view word, bool first, Words& words) {
        const bool adds = (first || !first_word_only) && !word.starts_with(mark);
        words.push_back(std::string(adds ? mark : "").append(word));
      };
}

Splitter rewriting(Normalizer rewrite) {
  return [rewrite = std::move(rewrite)](std::string_view word, bool /*first*/, Words& words) {
    words.push_back(rewrite(word));
  };
}

std::string spell_bytes(std::string_view bytes) {
  std::string spelled;
  for (const char byte : bytes) {
    const uint16_t code = kCodeOfByte[static_cast<uint8_t>(byte)];
    if (code >= 0x80) {
      spelled += static_cast<char>(0xc0 + code / 64);
    }
    spelled += static_cast<char>(code >= 0x80 ? 0x80 + code % 64 : code);
  }
  return spelled;
}

std::string read_spelled_bytes(std::string_view piece) {
  std::string bytes;
  for (size_t i = 0; i < piece.size(); ++i) {
    size_t code = static_cast<uint8_t>(piece[i]);
    if (code >= 0x80) {
      code = code >= 0xc0 && ++i < piece.size()
                 ? (code - 0xc0) * 64 + static_cast<uint8_t>(piece[i]) % 64
                 : SIZE_MAX;
    }
    if (code >= kByteOfCode.size() || kByteOfCode[code] < 0) {
      return std::string(piece);  // an added token is not spelled
    }
    bytes += static_cast<char>(kByteOfCode[code]);
  }
  return bytes;
}

bool is_byte_piece(std::string_view piece) {
  return piece.starts_with("<0x") && read_sentence_piece(piece).size() == 1;
}

std::string read_sentence_piece(std::string_view piece) {
  uint8_t byte = 0;
  if (piece.size() == 6 && piece.starts_with("<0x") && piece.ends_with('>') &&
      std::from_chars(&piece[3], &piece[5], byte, 16).ptr == &piece[5]) {
    return {static_cast<char>(byte)};
  }
  std::string bytes;
  while (!piece.empty()) {
    const bool space = piece.starts_with(kSpaceMark);
    bytes += space ? ' ' : piece[0];
    piece.remove_prefix(space ? kSpaceMark.size() : 1);
  }
  return bytes;
}

}  // namespace tenon::models
