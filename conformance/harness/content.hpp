// Bytes to put in a buffer, and the check that they are there.
#pragma once

#include "harness/session.hpp"

namespace tenon::conformance {

/// No stretch of it repeats, so a transfer that slips by any distance shows.
Bytes noise(size_t count, uint64_t seed);

/// Reads a region, and throws Failure at its first wrong byte, or if the read wrote past its
/// target.
void expect_content(const Session& session, TenonQueue* queue, TenonRegion region,
                    std::span<const uint8_t> expected);

/// The same for the start of a buffer, on the session's queue.
template <class Element>
void expect_content(const Session& session, TenonBuffer* buffer,
                    const std::vector<Element>& expected) {
  expect_content(
      session, session.queue.get(), {buffer, 0},
      {reinterpret_cast<const uint8_t*>(expected.data()), expected.size() * sizeof(Element)});
}

template <class Element>
Owned<TenonBuffer> upload(const Session& session, const std::vector<Element>& elements) {
  const uint64_t bytes = elements.size() * sizeof(Element);
  Owned<TenonBuffer> buffer = session.allocate(bytes);
  check(session.api.write(session.queue.get(), {buffer.get(), 0}, elements.data(), bytes), "write");
  return buffer;
}

}  // namespace tenon::conformance
