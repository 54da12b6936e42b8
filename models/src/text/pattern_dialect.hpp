// The patterns of tokenizer.json are Oniguruma's, and Tenon runs them with PCRE2.
#pragma once

#include <string>

namespace tenon::models {

/// The same pattern in PCRE2's syntax. One that has no translation is refused in the name of
/// `file`.
std::string pcre2_pattern(std::string_view pattern, const std::string& file);

}  // namespace tenon::models
