#include "text_file.hpp"

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "console.hpp"
#include "tenon/sdk/utf8.hpp"

namespace tenon::host {

std::string read_text_file(const std::string& path) {
  constexpr size_t kMostBytes = 256 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 16> piece{};
  while (file && bytes.size() <= kMostBytes) {
    bytes.append(piece.data(), file.read(piece.data(), piece.size()).gcount());
  }
  if (!file.eof()) {
    throw std::runtime_error("cannot read " + path + ": " +
                             (file ? "it is past the limit of 256 MiB" : std::strerror(errno)));
  }
  try {
    return without_byte_order_mark(sdk::as_utf8(bytes));
  } catch (const std::system_error&) {
    throw std::runtime_error(path + " starts as UTF-16, and is not");
  }
}

}  // namespace tenon::host
