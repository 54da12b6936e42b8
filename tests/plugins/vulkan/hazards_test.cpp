// A barrier stands only between commands that depend on each other.
#include "plan/hazards.hpp"

#include <gtest/gtest.h>

namespace tenon::vulkan {
namespace {

Touch reads(uint64_t begin, uint64_t end) { return {begin, end, false}; }
Touch writes(uint64_t begin, uint64_t end) { return {begin, end, true}; }

/// Whether each command gets a barrier.
std::vector<bool> barriers(const std::vector<std::vector<Touch>>& commands) {
  Hazards hazards;
  std::vector<bool> needed;
  needed.reserve(commands.size());
  for (const std::vector<Touch>& touches : commands) {
    needed.push_back(hazards.add(touches));
  }
  return needed;
}

TEST(Hazards, ReadersOfOneInputRunTogether) {
  EXPECT_EQ(barriers({{reads(0, 64), writes(64, 128)}, {reads(0, 64), writes(128, 192)}}),
            (std::vector{false, false}));
}

TEST(Hazards, OneSharedByteOrdersAWriteWithAnything) {
  EXPECT_TRUE(barriers({{writes(0, 65)}, {reads(64, 128)}}).back());
  EXPECT_TRUE(barriers({{reads(64, 128)}, {writes(0, 65)}}).back());
  EXPECT_TRUE(barriers({{writes(0, 128)}, {writes(64, 65)}}).back());
}

TEST(Hazards, ADependenceReachesPastIndependentCommands) {
  EXPECT_EQ(barriers({{writes(0, 8)}, {writes(8, 16)}, {reads(0, 8)}}),
            (std::vector{false, false, true}));
}

TEST(Hazards, ABarrierCoversAllThatCameBeforeIt) {
  EXPECT_EQ(
      barriers({{writes(0, 8)}, {writes(8, 16)}, {reads(0, 8)}, {reads(8, 16)}, {writes(0, 8)}}),
      (std::vector{false, false, true, false, true}));
}

TEST(Hazards, WorkInPlaceAndEmptyTensorsNeedNone) {
  EXPECT_EQ(barriers({{reads(0, 8), writes(0, 8)}, {writes(4, 4)}}), (std::vector{false, false}));
}

}  // namespace
}  // namespace tenon::vulkan
