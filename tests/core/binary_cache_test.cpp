#include "support/binary_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

TEST(BinaryCache, PastItsLimitTheEntriesUnusedLongestGo) {
  const Folder folder;
  const std::string bytes(1000, 'x');
  const core::BinaryCache unbounded(folder.path);
  for (const char* key : {"a", "b", "c", "d"}) {
    ASSERT_TRUE(unbounded.store(key, bytes));
  }
  for (const core::BinaryCache::Entry& entry : unbounded.entries()) {
    const timespec written{1000 + entry.key[0], 0};
    const std::array<timespec, 2> times{entry.key == "a" ? timespec{5000, 0} : written, written};
    ASSERT_EQ(utimensat(AT_FDCWD, entry.path.c_str(), times.data(), 0), 0);
  }
  const core::BinaryCache bounded(folder.path, 3500);
  ASSERT_TRUE(bounded.store("e", bytes));
  std::string kept;
  for (const char* key : {"a", "b", "c", "d", "e"}) {
    kept += bounded.load(key) ? key : "";
  }
  EXPECT_EQ(kept, "ade");
  for (int i = 0; i < 50; ++i) {
    bounded.store(std::to_string(i), bytes);
    EXPECT_LE(bounded.entries().size(), 3U);
  }
}

}  // namespace
}  // namespace tenon::test
