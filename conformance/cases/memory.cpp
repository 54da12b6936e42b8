// Buffers and transfers.
#include <gtest/gtest.h>

#include <algorithm>

#include "cases/cases.hpp"
#include "harness/content.hpp"

namespace tenon::conformance {
namespace {

void transfers(const Session& session, int64_t offset, int64_t count) {
  const TenonPlugin& api = session.api;
  TenonQueue* queue = session.queue.get();
  Bytes mirror = noise(offset + count + 67, 1);
  const auto buffer = session.upload(mirror);
  const TenonRegion place{buffer.get(), static_cast<uint64_t>(offset)};

  Bytes part = noise(count, 2);
  check(api.write(queue, place, part.data(), count), "write");
  std::ranges::copy(part, mirror.begin() + offset);
  EXPECT_TRUE(session.download(buffer.get(), count, offset) == part) << "a read at an offset";
  expect_content(session, buffer.get(), mirror);

  check(api.fill(queue, place, 0x5a, count), "fill");
  std::fill_n(mirror.begin() + offset, count, 0x5a);
  expect_content(session, buffer.get(), mirror);

  part = noise(count + 5, 3);
  const auto other = session.upload(part);
  check(api.copy(queue, place, {other.get(), 5}, count), "copy");
  std::copy_n(part.begin() + 5, count, mirror.begin() + offset);
  expect_content(session, buffer.get(), mirror);
}

void copies_within_a_buffer(const Session& session) {
  Bytes mirror = noise(1000, 4);
  const auto buffer = session.upload(mirror);
  check(session.api.copy(session.queue.get(), {buffer.get(), 501}, {buffer.get(), 3}, 498), "copy");
  std::copy_n(mirror.begin() + 3, 498, mirror.begin() + 501);
  expect_content(session, buffer.get(), mirror);
}

void write_is_done_with_its_source(const Session& session) {
  constexpr size_t kPiece = 4096;
  const Bytes whole = noise(2048 * kPiece, 5);
  const auto buffer = session.allocate(whole.size());
  Bytes reused(kPiece);
  for (size_t offset = 0; offset < whole.size(); offset += kPiece) {
    std::copy_n(&whole[offset], kPiece, reused.begin());
    check(session.api.write(session.queue.get(), {buffer.get(), offset}, reused.data(), kPiece),
          "write");
  }
  expect_content(session, buffer.get(), whole);
}

void refuses_transfers_out_of_range(const Session& session) {
  const TenonPlugin& api = session.api;
  TenonQueue* queue = session.queue.get();
  const Bytes content = noise(64, 6);
  const auto buffer = session.upload(content);
  const auto other = session.allocate(64);
  Bytes host(64);
  for (const uint64_t offset : {uint64_t{33}, uint64_t{4096}, UINT64_MAX - 8}) {
    const TenonRegion outside{buffer.get(), offset};
    check_refused(api.write(queue, outside, host.data(), 32), TENON_INVALID_ARGUMENT, "write");
    check_refused(api.read(queue, host.data(), outside, 32), TENON_INVALID_ARGUMENT, "read");
    check_refused(api.fill(queue, outside, 0, 32), TENON_INVALID_ARGUMENT, "fill");
    check_refused(api.copy(queue, outside, {other.get(), 0}, 32), TENON_INVALID_ARGUMENT, "copy");
    check_refused(api.copy(queue, {other.get(), 0}, outside, 32), TENON_INVALID_ARGUMENT, "copy");
  }
  expect_content(session, buffer.get(), content);
}

void survives_running_out(const Session& session) {
  for (const uint64_t bytes : {session.info.memory_bytes * 4096, UINT64_MAX}) {
    TenonBuffer* buffer = nullptr;
    EXPECT_EQ(session.api.buffer_create(session.device.get(), bytes, &buffer), TENON_OUT_OF_MEMORY);
    EXPECT_NE(take_error(), "");
  }
  transfers(session, 0, 100);
}

void gives_what_it_claims(const Session& session) {
  const uint64_t bytes = std::min<uint64_t>(session.info.max_allocation_bytes, 256 << 20);
  const auto buffer = session.allocate(bytes);
  check(session.api.fill(session.queue.get(), {buffer.get(), bytes - 16}, 7, 16), "fill");
  EXPECT_EQ(session.download(buffer.get(), 16, bytes - 16), Bytes(16, 7));
}

void buffers_are_apart(const Session& session) {
  std::vector<Owned<TenonBuffer>> buffers;
  buffers.reserve(200);
  for (size_t i = 0; i < 200; ++i) {
    buffers.push_back(session.upload(noise(i * 37, i)));
  }
  for (size_t i = 0; i < 200; ++i) {
    expect_content(session, buffers[i].get(), noise(i * 37, i));
  }
}

}  // namespace

void add_memory_cases(Catalog& catalog) {
  const Profile base = Profile::Base;
  for (const int64_t offset : {0, 1, 6, 256}) {
    for (const int64_t count : {0, 1, 7, 4096, 3000001}) {
      catalog.add(base, text("contract/transfers/", count, "_at_", offset),
                  [=](const Session& session) { transfers(session, offset, count); });
    }
  }
  catalog.add(base, "contract/transfers/within_a_buffer", copies_within_a_buffer);
  catalog.add(base, "contract/transfers/source_is_free", write_is_done_with_its_source);
  catalog.add(base, "contract/transfers/out_of_range", refuses_transfers_out_of_range);
  catalog.add(base, "contract/buffers/out_of_memory", survives_running_out);
  catalog.add(base, "contract/buffers/claimed_size", gives_what_it_claims);
  catalog.add(base, "contract/buffers/apart", buffers_are_apart);
}

}  // namespace tenon::conformance
