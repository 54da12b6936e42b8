#include "processors.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

namespace tenon::cpu {
namespace {

namespace fs = std::filesystem;

class CpuQuota : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void write(const std::string& path, const std::string& content) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << content;
  }
  std::optional<double> temperature() const { return processor_temperature(root_.string()); }
  std::optional<int> quota() const { return cpu_quota(root_.string()); }
  uint64_t memory() const { return usable_memory_bytes(root_.string()); }

 private:
  fs::path root_ = fs::path(testing::TempDir()) / ("tenon-quota-" + std::to_string(getpid()));
};

using CpuTemperature = CpuQuota;
using UsableMemory = CpuQuota;

TEST_F(CpuTemperature, IsThatOfTheHottestProcessorAndOfNoOtherDevice) {
  EXPECT_EQ(temperature(), std::nullopt);
  int number = 0;
  for (const auto& [name, reading] :
       {std::pair("nvme", "99000"), {"coretemp", "61500"}, {"coretemp", "48000"}}) {
    const std::string folder = "sys/class/hwmon/hwmon" + std::to_string(number++);
    write(folder + "/name", name);
    write(folder + "/temp1_input", reading);
  }
  EXPECT_EQ(temperature(), 61.5);
}

TEST_F(CpuQuota, IsAbsentWithoutControlGroups) { EXPECT_EQ(quota(), std::nullopt); }

TEST_F(CpuQuota, IsAbsentWhenUnlimitedOrUnreadable) {
  write("proc/self/cgroup", "0::/\nnonsense\n\n");
  for (const char* limit : {"max 100000\n", "", "100000\n", "5 0\n", "words\n"}) {
    write("sys/fs/cgroup/cpu.max", limit);
    EXPECT_EQ(quota(), std::nullopt) << limit;
  }
}

TEST_F(CpuQuota, RoundsUp) {
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota(), 3);
  write("sys/fs/cgroup/cpu.max", "10000 100000\n");
  EXPECT_EQ(quota(), 1);
}

TEST_F(CpuQuota, TakesTheTightestAncestor) {
  write("proc/self/cgroup", "0::/pod/container\n");
  write("sys/fs/cgroup/pod/cpu.max", "200000 100000\n");
  write("sys/fs/cgroup/pod/container/cpu.max", "800000 100000\n");
  EXPECT_EQ(quota(), 2);
}

TEST_F(CpuQuota, ReadsVersionOneFromInsideAContainer) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1234\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
  EXPECT_EQ(quota(), 4);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota(), std::nullopt);
}

TEST_F(UsableMemory, IsTheMachinesWhereNoGroupAllowsLess) {
  const auto machine = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  EXPECT_EQ(memory(), machine);
  write("proc/self/cgroup", "4:memory:/\n0::/\n");
  write("sys/fs/cgroup/memory.max", "max\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(memory(), machine);
}

TEST_F(UsableMemory, IsWithinTheTightestGroupOfEitherVersion) {
  write("proc/self/cgroup", "4:memory:/job\n0::/pod/container\n");
  write("sys/fs/cgroup/pod/memory.max", "2097152\n");
  write("sys/fs/cgroup/pod/container/memory.max", "8388608\n");
  EXPECT_EQ(memory(), 2097152U);
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1048576\n");
  EXPECT_EQ(memory(), 1048576U);
}

TEST(UsableProcessors, FollowTheAffinityMask) {
  std::thread([] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof(mask), &mask), 0);
    EXPECT_EQ(usable_processors(), 1);
    EXPECT_EQ(usable_cores(), 1);
  }).join();
}

}  // namespace
}  // namespace tenon::cpu
