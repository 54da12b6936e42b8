#include "text_file.hpp"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "console.hpp"
#include "tenon/sdk/utf8.hpp"

namespace tenon::host {

std::string read_text(std::istream& stream, const std::string& name) {
  constexpr size_t kMostBytes = 256 << 20;
  std::string bytes;
  std::array<char, 1 << 16> piece{};
  while (stream && bytes.size() <= kMostBytes) {
    bytes.append(piece.data(), stream.read(piece.data(), piece.size()).gcount());
  }
  if (!stream.eof()) {
    throw std::runtime_error("cannot read " + name + ": " +
                             (stream ? "it is past the limit of 256 MiB" : std::strerror(errno)));
  }
  try {
    return without_byte_order_mark(sdk::as_utf8(bytes));
  } catch (const std::system_error&) {
    throw std::runtime_error(name + " starts as UTF-16, and is not");
  }
}

std::string read_text_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return read_text(file, path);
}

}  // namespace tenon::host
