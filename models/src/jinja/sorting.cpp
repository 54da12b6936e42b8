#include "jinja/sorting.hpp"

#include <algorithm>
#include <numeric>

#include "jinja/comparing.hpp"

namespace tenon::models::jinja {

// With NaN among them the keys have no strict order, which std::stable_sort needs to stay within
// its range. Merging needs none.
List sorted(const List& elements, const List& keys, bool reverse) {
  const auto comes_first = [&](size_t left, size_t right) {
    return std::is_lt(order(keys[reverse ? right : left], keys[reverse ? left : right]));
  };
  const auto count = std::ssize(elements);
  MeteredVector<size_t> places(count);
  MeteredVector<size_t> merged(count);
  std::iota(places.begin(), places.end(), 0);
  for (int64_t run = 1; run < count; run *= 2) {
    const auto at = [&](int64_t index) { return places.begin() + std::min(index, count); };
    for (int64_t start = 0; start < count; start += 2 * run) {
      std::merge(at(start), at(start + run), at(start + run), at(start + 2 * run),
                 merged.begin() + start, comes_first);
    }
    places.swap(merged);
  }
  List result;
  for (const size_t place : places) {
    result.push_back(elements[place]);
  }
  return result;
}

}  // namespace tenon::models::jinja
