// Random GATHERs and SCATTERs.
#include <numeric>

#include "generated/subjects.hpp"

namespace tenon::conformance {
namespace {

/// Any row, often one of the last, and now and then none. Some are right in their low 32 bits.
int32_t any_indices(Draft& d, sdk::Dim count, sdk::Dim rows) {
  const TenonType type = d.index_type("indices");
  const int32_t indices = d.input("indices", type, {count}, Fill());
  d.fill_by_launch(indices, [=](size_t, sdk::SymbolValues symbols) {
    return [=, size = rows.at(symbols)](int64_t i, Random& random) {
      const double any = integers(-1, size)(i, random);
      const double outside = type == kI64 ? any + 0x1p32 : -any - 1;
      const double last = static_cast<double>(size) - 1;
      return i == 0 ? last : std::array{any, any, any, any, last - 1, outside}[random() % 6];
    };
  });
  return indices;
}

/// The shapes of a table and of the rows that it gives or takes.
std::pair<Shape, Shape> table_and_rows(Draft& d) {
  Shape table{d.dim("rows")};
  const sdk::Dim count = d.dim("count");
  const int64_t rank = d.choices.mostly_first<int64_t>("rank", {2, 1, 3, 5});
  table.insert(table.end(), std::max<int64_t>(rank - 3, 0), 1);
  table.insert(table.end(), rank > 2 ? 1 : 0, 2);
  if (rank > 1 || d.size("width") > 3) {
    table.push_back(d.dim("width"));
  }
  Shape rows = table;
  rows[0] = count;
  return {table, rows};
}

std::pair<TenonType, TenonType> table_and_row_types(const Draft& d) {
  const auto type = d.choices.among<TenonType>("table.type", {kF32, kF16, kBf16, kI32, kI64});
  return {type, sdk::is_float(type) ? d.float_type("moved") : type};
}

}  // namespace

int32_t subject::distinct_indices(Draft& d, sdk::Dim count, sdk::Dim rows) {
  const TenonType type = d.index_type("indices");
  const int32_t indices = d.input("indices", type, {count}, Fill());
  d.p[indices].strides[0] = std::max<int64_t>(std::abs(d.p[indices].strides[0].factor), 1);
  const int64_t step = d.choices.among<int64_t>("indices.step", {1, 1'000'003});
  d.fill_by_launch(indices, [=](size_t launch, sdk::SymbolValues symbols) {
    const int64_t size = rows.at(symbols);
    const int64_t span = std::max(size, count.at(symbols)) + 2;
    return [=](int64_t i, Random&) {
      const int64_t index =
          (size + i * step + static_cast<int64_t>(launch) * (span - 1)) % span - 1;
      return static_cast<double>(index) + (type == kI64 && i % 7 == 5 ? 0x1p32 : 0);
    };
  });
  return indices;
}

void subject::gather(Draft& d) {
  const auto [table, rows] = table_and_rows(d);
  const auto [table_type, row_type] = table_and_row_types(d);
  const int32_t source = d.input("table", table_type, table, Range::Special, true);
  const int32_t indices = any_indices(d, rows[0], table[0]);
  d.p.node(TENON_OP_GATHER, {source, indices}, {d.output("moved", row_type, rows)});
}

void subject::gather_quantized(Draft& d) {
  const int64_t width = d.size("width");
  const sdk::Dim count = d.dim("count");
  const int32_t table = d.quantized("table", d.scheme("table", width), {d.size("rows"), width});
  const int32_t indices = any_indices(d, count, d.size("rows"));
  d.p.node(TENON_OP_GATHER, {table, indices},
           {d.output("moved", d.float_type("moved"), {count, width})});
}

void subject::scatter(Draft& d) {
  const auto [table, rows] = table_and_rows(d);
  const auto [table_type, row_type] = table_and_row_types(d);
  const int32_t source = d.input("moved", row_type, rows, Range::Special);
  const int32_t indices = distinct_indices(d, rows[0], table[0]);
  const int32_t target = d.output("table", table_type, table);
  d.p.sources[target].fill = integers(-99, 99);
  d.p.node(TENON_OP_SCATTER, {source, indices}, {target});
}

}  // namespace tenon::conformance
