// Tensors past 2^31 elements. They are filled on the device, and only their ends are read.
#include <gtest/gtest.h>

#include "cases/cases.hpp"
#include "harness/bound.hpp"
#include "harness/images.hpp"

namespace tenon::conformance {
namespace {

constexpr int64_t kRows = 65537;
constexpr int64_t kColumns = 32768;

Owned<TenonBuffer> filled(const Session& session, uint64_t bytes, uint8_t content) {
  if (bytes > session.info.max_binding_bytes || bytes > session.info.max_allocation_bytes) {
    throw Unsupported(text("the device takes no operand of ", bytes, " bytes"));
  }
  Owned<TenonBuffer> buffer = session.allocate(bytes);
  check(session.api.fill(session.queue.get(), {buffer.get(), 0}, content, bytes), "fill");
  return buffer;
}

Bytes repeated(TenonType type, double value, int64_t count) {
  const int64_t size = sdk::type_bytes(type);
  Bytes bytes(count * size);
  for (int64_t i = 0; i < count; ++i) {
    reference::store(type, &bytes[i * size], {value, 0, static_cast<int64_t>(value)});
  }
  return bytes;
}

/// [kRows, kColumns] zeros, but for a last row of sevens.
Owned<TenonBuffer> table_of(const Session& session, TenonType type) {
  const Bytes row = repeated(type, 7, kColumns);
  Owned<TenonBuffer> table = filled(session, kRows * row.size(), 0);
  check(session.api.write(session.queue.get(), {table.get(), (kRows - 1) * row.size()}, row.data(),
                          row.size()),
        "write");
  return table;
}

void run_large(const Session& session, const Problem& problem,
               const std::vector<TenonBuffer*>& buffers) {
  std::vector<TenonRegion> regions;
  regions.reserve(buffers.size());
  for (TenonBuffer* buffer : buffers) {
    regions.push_back({buffer, 0});
  }
  launch_once(session, problem.request, regions);
}

void expect_row(const Session& session, TenonBuffer* buffer, int64_t row, const Bytes& expected) {
  EXPECT_TRUE(session.download(buffer, expected.size(), row * expected.size()) == expected)
      << "row " << row << " is wrong";
}

void gather_last_row(const Session& session) {
  Problem p;
  const int32_t x = p.input(TENON_TYPE_I8, {kRows, kColumns});
  const int32_t index = p.input(kI32, {1});
  p.node(TENON_OP_GATHER, {x, index}, {p.output(TENON_TYPE_I8, {1, kColumns})});
  const auto y = filled(session, kColumns, kPoison);
  run_large(session, p,
            {table_of(session, TENON_TYPE_I8).get(),
             session.upload(repeated(kI32, kRows - 1, 1)).get(), y.get()});
  expect_row(session, y.get(), 0, Bytes(kColumns, 7));
}

void scatter_last_row(const Session& session) {
  Problem p;
  const int32_t x = p.input(TENON_TYPE_I8, {1, kColumns});
  const int32_t index = p.input(kI32, {1});
  p.node(TENON_OP_SCATTER, {x, index}, {p.output(TENON_TYPE_I8, {kRows, kColumns})});
  const auto table = table_of(session, TENON_TYPE_I8);
  run_large(session, p,
            {filled(session, kColumns, 3).get(), session.upload(repeated(kI32, kRows - 1, 1)).get(),
             table.get()});
  expect_row(session, table.get(), 0, Bytes(kColumns, 0));
  expect_row(session, table.get(), kRows - 1, Bytes(kColumns, 3));
}

void map_in_place(const Session& session) {
  Problem p;
  const int32_t x = p.input(TENON_TYPE_I8, {kRows * kColumns});
  p[p.map({x}, {p.output(TENON_TYPE_I8, {kRows * kColumns})}, [](auto&, const Terms& in) {
    return Terms{in[0] + 1};
  })].alias = x;
  const auto table = table_of(session, TENON_TYPE_I8);
  run_large(session, p, {table.get(), table.get()});
  expect_row(session, table.get(), 0, Bytes(kColumns, 1));
  expect_row(session, table.get(), kRows - 1, Bytes(kColumns, 8));
}

void softmax_last_row(const Session& session) {
  constexpr int64_t kCount = 2097153;
  Problem p;
  const int32_t x = p.input(kF16, {kCount, 1024});
  p.node(TENON_OP_SOFTMAX, {x}, {p.output(kF16, {kCount, 1024})});
  const auto y = filled(session, kCount * 2048, kPoison);
  run_large(session, p, {filled(session, kCount * 2048, 0).get(), y.get()});
  expect_row(session, y.get(), 0, repeated(kF16, 1.0 / 1024, 1024));
  expect_row(session, y.get(), kCount - 1, repeated(kF16, 1.0 / 1024, 1024));
}

void row_sums(const Session& session, bool by_matmul) {
  Problem p;
  const int32_t x = p.input(kF16, {kRows, kColumns});
  const auto table = table_of(session, kF16);
  const auto y = filled(session, kRows * 4, kPoison);
  if (by_matmul) {
    multiply(p, p.input(kF16, {1, kColumns}), x);
    run_large(session, p,
              {table.get(), session.upload(repeated(kF16, 1, kColumns)).get(), y.get()});
  } else {
    p.node(TENON_OP_REDUCE, {x}, {p.output(kF32, {kRows, 1})},
           {{TENON_ATTRIBUTE_REDUCTION, {TENON_REDUCE_SUM}}});
    run_large(session, p, {table.get(), y.get()});
  }
  expect_row(session, y.get(), 0, repeated(kF32, 0, kRows - 1));
  expect_row(session, y.get(), kRows - 1, repeated(kF32, 7 * kColumns, 1));
}

}  // namespace

void add_large_cases(Catalog& catalog) {
  catalog.add(Profile::Large, "large/gather", gather_last_row);
  catalog.add(Profile::Large, "large/scatter", scatter_last_row);
  catalog.add(Profile::Large, "large/map", map_in_place);
  catalog.add(Profile::Large, "large/softmax", softmax_last_row);
  catalog.add(Profile::Large, "large/reduce",
              [](const Session& session) { row_sums(session, false); });
  catalog.add(Profile::Large, "large/matmul",
              [](const Session& session) { row_sums(session, true); });
}

}  // namespace tenon::conformance
