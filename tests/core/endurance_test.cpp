#include <fstream>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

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
  // A GPU would compile a kernel for each shape, which takes too long here.
  const Context context(Runtime(after_plain_settings({"threads=1"})), "cpu");
  const Stream stream(context);
  // Caches fill and empty within the first half.
  std::array<double, 2> peaks{};
  std::array<double, 2> device_peaks{};
  for (int64_t turn = 0; turn < turns; ++turn) {
    const int64_t number = turn * 7919 % 20011;
    const Shape shape{1 + number % 141, 1 + number / 141};
    const Value x = stream.value(shape, Floats(shape[0] * shape[1], 1));
    ASSERT_NEAR((softmax(x * 2 + 1) * 3).to_vector<float>()[0], 3.0 / shape[1], 1e-5);
    double& peak = peaks.at(2 * turn / turns);
    peak = turn % 64 == 0 ? std::max(peak, resident_pages()) : peak;
    double& device_peak = device_peaks.at(2 * turn / turns);
    device_peak = std::max(device_peak, static_cast<double>(context.memory().used));
  }
  EXPECT_LT(peaks[1], 1.1 * peaks[0]);
  EXPECT_LT(device_peaks[1], 1.1 * device_peaks[0]);
}

}  // namespace
}  // namespace tenon::test
