#include "jinja/text.hpp"

#include <algorithm>

namespace tenon::models::jinja {
namespace {

constexpr size_t kBytesCountedInAStep = 16;

}  // namespace

Origin Text::least_trusted() const {
  Budget::spend(size() / kBytesCountedInAStep);
  return empty() ? Origin::Template : static_cast<Origin>(std::ranges::max(origins_));
}

size_t Text::length() const { return index_of(size()); }

size_t Text::start_of(size_t index) const {
  if (ascii_) {
    return std::min(index, size());
  }
  size_t start = 0;
  for (; index > 0 && start < size(); --index) {
    start += character_bytes(bytes_[start]);
  }
  Budget::spend(start / kBytesCountedInAStep);
  return start;
}

size_t Text::index_of(size_t start) const {
  if (ascii_) {
    return start;
  }
  Budget::spend(start / kBytesCountedInAStep);
  return std::ranges::count_if(view().substr(0, start),
                               [](char byte) { return (byte & 0xc0) != 0x80; });
}

Text& Text::append(std::string_view characters, Origin origin) {
  bytes_.append(characters);
  origins_.append(characters.size(), static_cast<char>(origin));
  ascii_ = ascii_ && std::ranges::none_of(characters, [](char byte) { return (byte & 0x80) != 0; });
  return *this;
}

Text& Text::append(const Text& other, size_t start, size_t count) {
  bytes_.append(other.bytes_, start, count);
  origins_.append(other.origins_, start, count);
  ascii_ = ascii_ && (other.ascii_ || count <= 1);
  return *this;
}

Text Text::part(size_t start, size_t count) const {
  Text taken;
  taken.append(*this, start, count);
  return taken;
}

void Text::reserve(size_t bytes) {
  bytes_.reserve(bytes);
  origins_.reserve(bytes);
}

}  // namespace tenon::models::jinja
