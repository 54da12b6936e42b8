// Models from the Hugging Face hub, kept in its standard cache.
#pragma once

#include <string>

namespace tenon::host {

enum class Parts { Tokenizer, All };

/// The path of a model. One whose name starts with "hf:" is downloaded and checked first if need
/// be, and anything else is a path already.
std::string locate_model(const std::string& model, Parts parts = Parts::All);

}  // namespace tenon::host
