// The stages that a text passes before its words are encoded.
#pragma once

#include <vector>

#include "text/unicode.hpp"

namespace tenon::models {

using Words = std::vector<std::string>;

using Normalizer = std::function<std::string(std::string_view)>;
/// Appends the words that one word becomes. `first` is set if it starts the whole text.
using Splitter = std::function<void(std::string_view word, bool first, Words& words)>;

/// SentencePiece's mark for a space.
constexpr std::string_view kSpaceMark = "\u2581";
/// How GPT-2 cuts text into words.
constexpr const char* kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// A mark of punctuation. All of ASCII's signs count as such.
constexpr const char* kOnePunctuation = R"([\p{P}!-/:-@\[-`{-~])";

/// `form` is NFC, NFD, NFKC or NFKD.
Normalizer normalizing(std::string form);
Normalizer replacing(Regex pattern, std::string replacement);
Normalizer prepending(std::string prefix);
/// Replaces each space by SentencePiece's mark.
Normalizer marking_spaces();

/// What becomes of a match, as tokenizer.json names it.
enum class Keep { Isolated, Removed, MergedWithPrevious, MergedWithNext, Contiguous };
Splitter splitting(Regex pattern, Keep keep = Keep::Isolated, bool invert = false);
/// Cuts before each three characters from the end of a match: 1234567 gives 1, 234 and 567.
Splitter splitting_thousands(Regex digits);
/// Puts a space, or `mark`, before a word that lacks one.
Splitter spacing(std::string mark, bool first_word_only);
/// Applies a normalizer to each word.
Splitter rewriting(Normalizer rewrite);

/// Byte-level vocabularies spell each byte as a printable character.
std::string spell_bytes(std::string_view bytes);
/// Whether it is one of SentencePiece's pieces such as <0x0A>.
bool is_byte_piece(std::string_view piece);
/// The bytes that a piece stands for.
std::string read_spelled_bytes(std::string_view piece);
std::string read_sentence_piece(std::string_view piece);

}  // namespace tenon::models
