#include "files/ternary.hpp"

#include <algorithm>
#include <array>

namespace tenon::models {
namespace {

constexpr size_t kFactorBytes = 2;
constexpr size_t kWideCodeBytes = 64;

/// Neighbouring bytes. Their first digits come first, then their second ones, and so on.
struct Run {
  int bytes;
  int digits;
};
constexpr std::array<Run, 3> kRuns{{{32, 5}, {16, 5}, {4, 4}}};

/// A byte is a fraction of 256, so each multiplication by 3 carries out its next digit.
void widen_block(const char* narrow, char* wide) {
  int value = 0;
  for (const Run run : kRuns) {
    for (int digit = 0, power = 1; digit < run.digits; ++digit, power *= 3) {
      for (int i = 0; i < run.bytes; ++i, ++value) {
        const int code = static_cast<uint8_t>(narrow[i] * power) * 3 >> 8;
        char& byte = wide[value / 128 * 32 + value % 32];
        byte = static_cast<char>(byte | code << value / 32 % 4 * 2);
      }
    }
    narrow += run.bytes;
  }
  std::copy_n(narrow, kFactorBytes, wide + kWideCodeBytes);
}

}  // namespace

void widen_ternary(Weight& weight) {
  struct Widened {
    std::string bytes;
    std::shared_ptr<const void> file;
  };
  constexpr size_t kWideBytes = kWideCodeBytes + kFactorBytes;
  const size_t blocks = weight.bytes.size() / kTernaryBlockBytes;
  const auto widened =
      std::make_shared<Widened>(Widened{std::string(blocks * kWideBytes, 0), weight.owner});
  for (size_t i = 0; i < blocks; ++i) {
    widen_block(&weight.bytes[i * kTernaryBlockBytes], &widened->bytes[i * kWideBytes]);
  }
  weight.source = weight.bytes;
  weight.bytes = widened->bytes;
  weight.owner = widened;
}

}  // namespace tenon::models
