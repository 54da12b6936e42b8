// Breaking a paragraph into lines, as Python's textwrap does.
#pragma once

#include "jinja/strings.hpp"

namespace tenon::models::jinja {

struct Wrapping {
  int64_t width;
  bool breaks_words;  // that are longer than a line
  bool breaks_at_hyphens;
};

Texts wrapped(const Text& paragraph, const Wrapping& rules);

}  // namespace tenon::models::jinja
