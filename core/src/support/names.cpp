#include "support/names.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace tenon::core {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string lower_case(std::string_view name) {
  std::string lowered(name);
  for (char& letter : lowered) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return lowered;
}

std::string_view nearest(std::string_view name, const std::vector<std::string_view>& known) {
  return std::ranges::min(known, {},
                          [&](std::string_view each) { return edit_distance(name, each); });
}

}  // namespace tenon::core
