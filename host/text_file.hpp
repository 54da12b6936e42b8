// A text file that a person saved.
#pragma once

#include <istream>
#include <string>

namespace tenon::host {

/// As UTF-8, without a byte order mark. The path may name a pipe, such as /dev/stdin.
std::string read_text_file(const std::string& path);
/// The same for the rest of a stream, which errors call `name`.
std::string read_text(std::istream& stream, const std::string& name);

}  // namespace tenon::host
