#include "tenon/sdk/pci.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <map>

namespace tenon::sdk {
namespace {

TEST(Pci, FindsGpusAndNoOtherDevices) {
  const std::filesystem::path bus = testing::TempDir() + "tenon-bus-" + std::to_string(getpid());
  const auto add = [&](const char* address, const char* kind, const char* vendor) {
    std::filesystem::create_directories(bus / address);
    std::ofstream(bus / address / "class") << kind << '\n';
    std::ofstream(bus / address / "vendor") << vendor << '\n';
  };
  add("0000:00:02.0", "0x030000", "0x8086");
  add("0000:00:0b.0", "0x120000", "0x8086");  // a neural processor
  add("0000:01:00.0", "0x030200", "0x10de");
  add("0000:01:00.1", "0x040300", "0x10de");  // its sound
  add("0000:02:00.0", "0x030000", "0x1a03");  // a server's console
  add("0000:05:00.0", "0x120000", "0x1002");

  std::map<std::string, std::string> found;
  for (const PciGpu& gpu : pci_gpus(bus)) {
    found[gpu.address] = gpu.vendor;
  }
  const std::map<std::string, std::string> expected{
      {"0000:00:02.0", "Intel"}, {"0000:01:00.0", "NVIDIA"}, {"0000:05:00.0", "AMD"}};
  EXPECT_EQ(found, expected);

  std::filesystem::remove_all(bus);
  EXPECT_TRUE(pci_gpus(bus).empty());
}

}  // namespace
}  // namespace tenon::sdk
