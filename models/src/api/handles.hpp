// The handles that several files of the C API use.
#pragma once

#include "model/model.hpp"
#include "tenon/models.h"
#include "text/tokenizer.hpp"

struct TenonModel {
  tenon::models::Model model;
  TenonModelInfo info{};
  std::vector<std::string> files = model.files();
};

struct TenonTokenizer {
  std::shared_ptr<const tenon::models::Tokenizer> tokenizer;
};
