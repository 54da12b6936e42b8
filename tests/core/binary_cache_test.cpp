#include "support/binary_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>
#include <future>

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

/// The compiled kernels of the device under test.
class KernelCache : public testing::Test {
 protected:
  void SetUp() override {
    kernels = cache_.path / "kernels" / device().device().plugin;
    multiply();
    if (entries().empty()) {
      GTEST_SKIP() << "the device compiles nothing";
    }
  }
  void multiply() const { expect_a_product(device({"cache_dir=" + cache_.path.string()})); }
  std::vector<core::BinaryCache::Entry> entries() const {
    return core::BinaryCache(kernels).entries();
  }
  int64_t damaged() const {
    return std::ranges::count(entries(), "", &core::BinaryCache::Entry::key);
  }

  std::filesystem::path kernels;

 private:
  Folder cache_;
};

TEST_F(KernelCache, AHalvedOrChangedFileIsRebuilt) {
  for (const bool halves : {true, false}) {
    for (const core::BinaryCache::Entry& entry : entries()) {
      std::string stored = core::read_file(entry.path);
      stored.resize(stored.size() / (halves ? 2 : 1));
      stored.back() ^= 1;
      std::ofstream(entry.path, std::ios::binary) << stored;
    }
    EXPECT_EQ(damaged(), std::ssize(entries()));
    multiply();
    EXPECT_EQ(damaged(), 0);
  }
}

TEST_F(KernelCache, OneThatCannotBeWrittenStopsNothing) {
  std::filesystem::remove_all(kernels);
  std::ofstream(kernels) << "a file where the folder should be";
  multiply();
  EXPECT_TRUE(std::filesystem::is_regular_file(kernels));
}

TEST_F(KernelCache, TwoWritersLeaveWholeEntries) {
  const size_t count = entries().size();
  std::filesystem::remove_all(kernels);
  std::future<void> other = std::async(std::launch::async, [&] { multiply(); });
  multiply();
  other.get();
  EXPECT_EQ(entries().size(), count);
  EXPECT_EQ(damaged(), 0);
}

}  // namespace
}  // namespace tenon::test
