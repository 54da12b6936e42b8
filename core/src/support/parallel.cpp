#include "support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace tenon::core {

void in_parallel(size_t count, const std::function<void(size_t)>& body, size_t threads) {
  threads = threads > 0 ? threads : std::thread::hardware_concurrency();
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        body(i);
      } catch (...) {
        next = count;
        throw;
      }
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(count, threads)) {
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
  }
  work();
  std::ranges::for_each(helpers, &std::future<void>::get);
}

}  // namespace tenon::core
