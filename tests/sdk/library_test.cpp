#include "tenon/sdk/driver/library.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

namespace tenon::sdk {
namespace {

TEST(Library, OpensTheFirstPathThatLoads) {
  const Library library({"/nowhere/libm.so.6", "libm.so.6", "libc.so.6"});
  EXPECT_EQ(library.path(), "libm.so.6");
  EXPECT_TRUE(std::filesystem::exists(library.file())) << library.file();
  EXPECT_EQ(library.require<double(double)>("sqrt")(9), 3);
}

TEST(Library, AMissingFunctionGetsThePluginsStatusAndCure) {
  const Library library({"libm.so.6"}, "get a newer one", TENON_DEVICE_FAILED);
  EXPECT_EQ(library.find<void()>("no_such_function"), nullptr);
  std::string message;
  EXPECT_EQ(guard([&] { library.require<void()>("no_such_function"); },
                  [&](const char* said) { message = said; }),
            TENON_DEVICE_FAILED);
  EXPECT_EQ(message, "libm.so.6 lacks no_such_function: get a newer one");
}

TEST(Library, OneThatIsNotOpenHasNoFunctionsOfTheProcess) {
  const Library library({"libabsent.so.1", "$ORIGIN/libabsent.so.1", "/nowhere/libabsent.so.1"});
  EXPECT_FALSE(library.is_open());
  EXPECT_TRUE(library.error().starts_with("libabsent.so.1: cannot open")) << library.error();
  EXPECT_EQ(library.find<void*(size_t)>("malloc"), nullptr);
}

TEST(Library, ADamagedFileIsReportedRatherThanAMissingOne) {
  const std::string damaged = testing::TempDir() + "libtenon_damaged.so";
  std::ofstream(damaged) << "not a library";
  const Library library({"libabsent.so.1", damaged, "/nowhere/libabsent.so.1"});
  std::filesystem::remove(damaged);
  EXPECT_TRUE(library.error().starts_with(damaged)) << library.error();
}

}  // namespace
}  // namespace tenon::sdk
