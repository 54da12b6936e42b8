// The handles that several files of the C API use.
#pragma once

#include "text/tokenizer.hpp"

struct TenonTokenizer {
  std::shared_ptr<const tenon::models::Tokenizer> tokenizer;
};
