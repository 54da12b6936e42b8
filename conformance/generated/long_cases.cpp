// Transfers and tensors too long for the float64 reference. Their results are whole numbers, and
// exact.
#include <cstring>
#include <numeric>

#include "cases/cases.hpp"
#include "harness/bound.hpp"
#include "harness/content.hpp"

namespace tenon::conformance {
namespace {

void require_room(const Session& session, uint64_t bytes) {
  if (bytes > session.info.max_allocation_bytes || bytes > session.info.memory_bytes / 3) {
    throw Unsupported(text("the device has no room for buffers of ", bytes, " bytes"));
  }
}

/// Each kind of transfer, with `count` bytes that start `skipped` + `margin` bytes into a buffer.
void long_transfers(const Session& session, uint64_t skipped, uint64_t margin, uint64_t count) {
  const TenonPlugin& api = session.api;
  TenonQueue* queue = session.queue.get();
  Bytes mirror(count + 2 * margin, 0x11);
  require_room(session, skipped + mirror.size());
  const auto buffer = session.allocate(skipped + mirror.size());
  const TenonRegion window{buffer.get(), skipped};
  const TenonRegion place{buffer.get(), skipped + margin};
  const auto expect = [&](const char* call) {
    try {
      expect_content(session, queue, window, mirror);
    } catch (const Failure& failure) {
      throw Failure(
          text("after a ", call, " of ", count, " bytes at ", place.offset, ", ", failure.what()));
    }
  };
  // An offset that wraps round would do so for the read as well, so the buffer's start is watched.
  const Bytes start = noise(std::min<uint64_t>(skipped, 4096), 3);
  check(api.write(queue, {buffer.get(), 0}, start.data(), start.size()), "write");
  check(api.fill(queue, window, 0x11, mirror.size()), "fill");

  Bytes source = noise(count + 3, 1);
  check(api.write(queue, place, &source[3], count), "write");
  std::memcpy(&mirror[margin], &source[3], count);
  std::ranges::fill(source, 0);
  expect("write");

  const auto other = session.allocate(mirror.size());
  check(api.copy(queue, {other.get(), 0}, window, mirror.size()), "copy");
  check(api.fill(queue, place, 0xa7, count), "fill");
  source.assign(mirror.begin(), mirror.end());
  std::memset(&mirror[margin], 0xa7, count);
  expect("fill");

  check(api.copy(queue, place, {other.get(), 2 * margin}, count), "copy");
  std::memcpy(&mirror[margin], &source[2 * margin], count);
  expect("copy");
  expect_content(session, buffer.get(), start);
}

std::vector<int32_t> counting(int64_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// Launches a problem of constant sizes whose last operand is the result.
template <class Element>
void expect_result(const Session& session, const Problem& p,
                   const std::vector<TenonBuffer*>& inputs, const std::vector<Element>& expected) {
  const uint64_t bytes = expected.size() * sizeof(Element);
  const auto result = session.allocate(bytes);
  check(session.api.fill(session.queue.get(), {result.get(), 0}, 0xff, bytes), "fill");
  std::vector<TenonRegion> operands;
  std::ranges::transform(inputs, std::back_inserter(operands),
                         [](TenonBuffer* each) { return TenonRegion{each, 0}; });
  operands.push_back({result.get(), 0});
  launch_once(session, p.request, operands);
  expect_content(session, result.get(), expected);
}

void long_map(const Session& session, int64_t count, int64_t rows) {
  Problem p;
  const Shape shape{rows, count / rows + 1};
  const int32_t x = p.input(kI32, shape, {}, rows > 1 ? View::Transposed : View::Dense);
  p.map({x}, {p.output(kI32, shape)}, [](sdk::ExpressionBuilder& b, const Terms& in) {
    return Terms{in[0] * 3 + cast(b.coordinate(1) - b.coordinate(0), kI32)};
  });
  std::vector<int32_t> expected;
  expected.reserve(rows * shape[1].factor);
  for (int32_t row = 0; row < rows; ++row) {
    for (int32_t column = 0; column < shape[1].factor; ++column) {
      expected.push_back(static_cast<int32_t>(column * rows + row) * 3 + column - row);
    }
  }
  expect_result(session, p, {upload(session, counting(std::ssize(expected))).get()}, expected);
}

/// The indices run backwards, so each op gives the same result.
void long_indexing(const Session& session, TenonOp op, int64_t count) {
  Problem p;
  const int32_t x = p.input(kI32, {count});
  const int32_t indices = p.input(kI32, {count});
  p.node(op, {x, indices}, {p.output(kI32, {count})});
  std::vector<int32_t> numbers = counting(count);
  const auto forwards = upload(session, numbers);
  std::ranges::reverse(numbers);
  expect_result(session, p, {forwards.get(), upload(session, numbers).get()}, numbers);
}

void long_reduce(const Session& session, int64_t count, TenonReduction reduction) {
  Problem p;
  const int32_t x = p.input(kF32, {count});
  const bool sums = reduction == TENON_REDUCE_SUM;
  p.node(TENON_OP_REDUCE, {x}, {p.output(sums ? kF32 : kI32, {1})},
         {{TENON_ATTRIBUTE_REDUCTION, {reduction}}});
  std::vector<float> row(count);
  for (int64_t i = 0; i < count; i += 3) {
    row[i] = 1;
  }
  row[count - 2] = 2;
  const auto on_device = upload(session, row);
  if (sums) {
    expect_result(session, p, {on_device.get()},
                  std::vector{std::accumulate(row.begin(), row.end(), 0.0F)});
  } else {
    expect_result(session, p, {on_device.get()}, std::vector{static_cast<int32_t>(count - 2)});
  }
}

void long_matmul(const Session& session, int64_t rows, int64_t columns, int64_t depth) {
  Problem p;
  const int32_t a = p.input(kF32, {rows, depth});
  multiply(p, a, p.input(kF32, {columns, depth}));
  const auto small_numbers = [](int64_t count, uint64_t seed) {
    std::vector<float> numbers(count);
    std::ranges::transform(noise(count, seed), numbers.begin(),
                           [](uint8_t byte) { return static_cast<float>(byte % 7 + 1); });
    return numbers;
  };
  const std::vector<float> left = small_numbers(rows * depth, 1);
  const std::vector<float> right = small_numbers(columns * depth, 2);
  std::vector<float> expected;
  expected.reserve(rows * columns);
  for (const float* row = left.data(); row < left.data() + left.size(); row += depth) {
    for (const float* column = right.data(); column < right.data() + right.size();
         column += depth) {
      expected.push_back(std::inner_product(row, row + depth, column, 0.0F));
    }
  }
  expect_result(session, p, {upload(session, left).get(), upload(session, right).get()}, expected);
}

void add_long_transfers(Catalog& catalog, int power, bool far) {
  const int64_t edge = int64_t{1} << power;
  for (int number = 0; number < (power < 26 || far ? 2 : 1); ++number) {
    const auto generator = [=](const Choices& choices) -> Body {
      const int64_t margin = choices.among<int64_t>("margin", {256, 1, 4, 7, 4096});
      const int64_t beyond =
          number == 0 ? choices.size("beyond", 1 << 12) : -choices.below("short", 2);
      const int64_t count = far ? choices.size("count", 1 << 16) : edge + beyond;
      // A far transfer lies past the edge, or across it.
      const int64_t skipped = far ? edge - number * (margin + count / 2) : 0;
      return [=](const Session& session) { long_transfers(session, skipped, margin, count); };
    };
    catalog.generate(Profile::Base,
                     text(far ? "far" : "long", "/transfers/", power, "_bits/", number), generator);
    catalog.cases.back().may_decline = catalog.cases.back().alone = power > 26;
  }
}

}  // namespace

void add_long_cases(Catalog& catalog) {
  for (const int power : {28, 26, 25, 24, 23, 22, 20, 16}) {
    add_long_transfers(catalog, power, false);
  }
  for (const int power : {24, 27, 30, 31, 32}) {
    add_long_transfers(catalog, power, true);
  }
  // An f32 counts exactly up to 2^24, and 65,535 cubes of 256 units cover a little less.
  for (const int power : {20, 24}) {
    const int64_t count = (int64_t{1} << power) + 3;
    const int64_t side = (int64_t{1} << power / 2) + 1;
    const auto add = [&](const char* name, auto body, auto... arguments) {
      catalog.add(Profile::Base, text("long/", name, "/", power, "_bits"),
                  [=](const Session& session) { body(session, arguments...); });
    };
    add("map", long_map, count, 1);
    add("map_transposed", long_map, count, 3);
    add("gather", long_indexing, TenonOp{TENON_OP_GATHER}, count);
    add("scatter", long_indexing, TenonOp{TENON_OP_SCATTER}, count);
    add("sum", long_reduce, count, TenonReduction{TENON_REDUCE_SUM});
    add("arg_maximum", long_reduce, count, TenonReduction{TENON_REDUCE_ARG_MAXIMUM});
    add("matmul_result", long_matmul, side, side, 2);
    add("matmul_right", long_matmul, 1, side, side);
    add("matmul_left", long_matmul, side, 2, side);
  }
  catalog.add(Profile::Base, "long/matmul_all_sides",
              [](const Session& session) { long_matmul(session, 515, 517, 519); });
}

}  // namespace tenon::conformance
