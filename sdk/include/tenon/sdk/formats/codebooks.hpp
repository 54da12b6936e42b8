// The codebooks of GGUF's IQ formats, as llama.cpp defines them. format.hpp says how to read one.
#pragma once

#include <string_view>

namespace tenon::sdk {

}  // namespace tenon::sdk
