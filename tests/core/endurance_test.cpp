#include <fstream>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

/// On the CPU plugin these hold the device's memory too.
double resident_pages() {
  double all = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> all >> resident;
  return resident;
}

TEST(Endurance, AStreamOfEverChangingShapesKeepsItsMemoryFlat) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer holds freed memory back";
#endif
  constexpr int64_t kOpsInTurn = 4;
  const int64_t turns = (std::getenv("TENON_TEST_LONG") != nullptr ? 1000000 : 60000) / kOpsInTurn;
  const Stream stream(Context(Runtime(after_plain_settings({"threads=1"})), "cpu"));
  // Caches fill and empty within the first half.
  std::array<double, 2> peaks{};
  for (int64_t turn = 0; turn < turns; ++turn) {
    const int64_t number = turn * 7919 % 20011;
    const Shape shape{1 + number % 141, 1 + number / 141};
    const Value x = stream.value(shape, Floats(shape[0] * shape[1], 1));
    ASSERT_NEAR((softmax(x * 2 + 1) * 3).to_vector<float>()[0], 3.0 / shape[1], 1e-5);
    double& peak = peaks.at(2 * turn / turns);
    peak = turn % 64 == 0 ? std::max(peak, resident_pages()) : peak;
  }
  EXPECT_LT(peaks[1], 1.1 * peaks[0]);
}

}  // namespace
}  // namespace tenon::test
