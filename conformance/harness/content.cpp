#include "harness/content.hpp"

#include <algorithm>
#include <cstring>

#include "tenon/sdk/error.hpp"

namespace tenon::conformance {

Bytes noise(size_t count, uint64_t seed) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  Bytes bytes(count + sizeof(uint64_t));
  for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
    uint64_t word = (at + 1 + seed * kGoldenRatio) * kGoldenRatio;
    word = (word ^ word >> 29U) * kGoldenRatio;
    word ^= word >> 32U;
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  bytes.resize(count);
  return bytes;
}

void expect_content(const Session& session, TenonQueue* queue, TenonRegion region,
                    std::span<const uint8_t> expected) {
  constexpr size_t kMargin = 19;
  constexpr uint8_t kUnread = 0xcd;
  Bytes target(expected.size() + 2 * kMargin, kUnread);
  const auto got = std::span(target).subspan(kMargin, expected.size());
  check(session.api.read(queue, got.data(), region, got.size()), "read");
  if (!std::ranges::equal(got, expected)) {
    const auto wrong = std::ranges::mismatch(got, expected);
    throw Failure(sdk::text("byte ", region.offset + (wrong.in1 - got.begin()),
                            " of the buffer is ", *wrong.in1, ", and should be ", *wrong.in2));
  }
  for (const auto margin : {std::span(target).first(kMargin), std::span(target).last(kMargin)}) {
    if (std::ranges::count(margin, kUnread) != kMargin) {
      throw Failure(sdk::text("a read of ", got.size(), " bytes wrote outside its target"));
    }
  }
}

}  // namespace tenon::conformance
