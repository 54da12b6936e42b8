// GATHER and SCATTER.
#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

struct IndexedRows {
  TenonType table_type = kF32;
  TenonType row_type = kF32;
  Shape table{41, 67};
  sdk::Dim count = 13;
  TenonType index_type = kI32;
  Fill indices{};
  View table_view = View::Dense;
  View row_view = View::Dense;
};

void move_rows(Problem& p, TenonOp op, const IndexedRows& rows) {
  const auto content = [](TenonType type) {
    return type == kBool ? integers(0, 1) : uniform(-99, 99);
  };
  const int32_t table =
      p.input(rows.table_type, rows.table, content(rows.table_type), rows.table_view);
  const int32_t indices = p.input(rows.index_type, {rows.count},
                                  rows.indices ? rows.indices : shuffled(rows.table[0].factor));
  Shape shape = rows.table;
  shape[0] = rows.count;
  if (op == TENON_OP_GATHER) {
    p.node(op, {p.with_role(table, TENON_ROLE_CONSTANT), indices},
           {p.output(rows.row_type, shape, rows.row_view)});
  } else {
    p.node(op, {p.input(rows.row_type, shape, content(rows.row_type), rows.row_view), indices},
           {p.with_role(table, TENON_ROLE_STATE)});
  }
}

}  // namespace

void add_indexing_cases(Catalog& catalog) {
  for (const TenonOp op : {TENON_OP_GATHER, TENON_OP_SCATTER}) {
    const auto add = [&](const std::string& name, const IndexedRows& rows,
                         Profile profile = Profile::Base) {
      catalog.problem(profile, text(sdk::op_name(op), "/", name),
                      [=](Problem& p) { move_rows(p, op, rows); });
    };
    for (const TenonType table : kFloats) {
      for (const TenonType rows : kFloats) {
        add(text("type/", type_name(table), "_table_", type_name(rows), "_rows"), {table, rows});
      }
    }
    for (TenonType type = TENON_TYPE_F8_E4M3; type <= kI64; ++type) {
      add(text("type/", type_name(type)), {type, type},
          sdk::is_index(type) ? Profile::Base : Profile::Optional);
    }
    for (const Shape& table :
         std::vector<Shape>{{20}, {20, 0}, {20, 1}, {20, 128}, {20, 4099}, {20, 3, 5, 2}}) {
      add(text("shape/", name_of(table)), {.table = table});
    }
    add("no_indices", {.count = 0});
    add("many_indices", {.table = {70001, 3}, .count = 70000});
    add("out_of_range/i32", {.count = 6, .indices = listed({-1, 41, 40, INT32_MAX, INT32_MIN, 0})});
    add("out_of_range/i64",
        {.count = 5, .index_type = kI64, .indices = listed({0x1p32, 3, -0x1p32 + 1, 0x1p63, 7})});
    for (const View view : kOutputViews) {
      add(text("view/table_", name_of(view)), {.table_view = view});
      add(text("view/rows_", name_of(view)), {.row_view = view});
    }
    catalog.problem(Profile::Base, text(sdk::op_name(op), "/symbolic"), [=](Problem& p) {
      move_rows(
          p, op,
          {.table_type = kF16, .table = {64, 256}, .count = p.symbol({1, 64, 1}, {1, 64, 7})});
    });
  }
  catalog.problem(Profile::Base, "gather/repeated_indices", [](Problem& p) {
    move_rows(p, TENON_OP_GATHER,
              {.count = 300, .indices = integers(0, 4), .table_view = View::Reversed});
  });
  catalog.problem(Profile::Base, "gather/empty_table", [](Problem& p) {
    move_rows(p, TENON_OP_GATHER, {.table = {0, 5}, .indices = constant(0)});
  });
}

}  // namespace tenon::conformance
