// Python's operations on strings. Each byte of a result keeps the origin of what it was made from.
#pragma once

#include "jinja/text.hpp"

namespace tenon::models::jinja {

using Texts = MeteredVector<Text>;

enum class Side { Left, Right, Both };

/// The first or the last place of `part`, or kNowhere.
size_t find_first(std::string_view whole, std::string_view part, size_t start = 0);
size_t find_last(std::string_view whole, std::string_view part);

/// Takes off any of `characters`, or white space if that is null.
Text stripped(const Text& text, Side side, const Text* characters = nullptr);
/// Cuts at most `most` times, from the left or from the right; a negative number sets no limit.
/// Without a separator it cuts at runs of white space.
Texts split(const Text& text, const Text* separator, int64_t most = -1, Side from = Side::Left);
Texts lines_of(const Text& text, bool keep_ends = false);
Text joined(const Texts& parts, const Text& separator);
Text replaced(const Text& text, const Text& old, const Text& replacement, int64_t most = -1);
Text repeated(const Text& text, int64_t times);
/// Adds `fill` on `side` until the text is `width` characters long.
Text padded(const Text& text, int64_t width, Side side, const Text& fill = Text(" "));
/// For HTML.
Text escaped(const Text& text);

Text upper_cased(const Text& text);
Text lower_cased(const Text& text);
Text case_folded(const Text& text);
Text case_swapped(const Text& text);
Text capitalized(const Text& text);
Text title_cased(const Text& text);
/// Whether it has letters with a case, and all of them pass `test`.
bool all_cased(const Text& text, bool (*test)(char32_t));

}  // namespace tenon::models::jinja
