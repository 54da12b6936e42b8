// SORT and SCAN.
#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

const std::vector<Shape> kRowShapes{{1},      {3, 0},    {0, 4},    {2, 3, 33},
                                    {700, 5}, {3, 1025}, {2, 70001}};

void sort_rows(Problem& p, TenonType type, const Shape& shape, const Fill& fill,
               View view = View::Dense) {
  p.node(TENON_OP_SORT, {p.input(type, shape, fill, view)},
         {p.output(kI32, shape, view == View::Dense ? view : View::Spread)});
}

struct Scan {
  int64_t kind;
  TenonType type = kF32;
  int64_t segment = 0;  // the length of each
  View view = View::Dense;
  Fill fill{};

  void add(Problem& p, const Shape& shape) const {
    const Fill usual = sdk::is_index(type)            ? integers(-1000, 1000)
                       : kind == TENON_REDUCE_PRODUCT ? uniform(0.99, 1.01)
                                                      : uniform();
    const auto numbered = [length = segment](int64_t element, Random&) {
      return static_cast<double>(element / length);  // NOLINT(bugprone-integer-division)
    };
    p.node(TENON_OP_SCAN,
           {p.input(type, shape, fill ? fill : usual, view),
            segment > 0 ? p.input(kI32, {shape.back()}, numbered) : kNone},
           {p.output(type, shape, view == View::Dense ? view : View::Spread)},
           {{TENON_ATTRIBUTE_REDUCTION, {kind}}});
  }
};

Shape symbolic_rows(Problem& p) {
  const sdk::Dim rows = p.symbol({1, 5}, {1, 5, 3});
  return {rows, p.symbol({1, 9000}, {9000, 1, 77})};
}

void add_sort_cases(Catalog& catalog) {
  const auto add = [&](const std::string& name, std::function<void(Problem&)> build) {
    catalog.problem(Profile::Vision, "vision/sort/" + name, std::move(build));
  };
  for (const Shape& shape : kRowShapes) {
    add(name_of(shape), [=](Problem& p) { sort_rows(p, kF32, shape, uniform()); });
  }
  for (const TenonType type : {kF32, kF16, kI32, kI64}) {
    add(text("ties/", type_name(type)),
        [=](Problem& p) { sort_rows(p, type, {2, 5000}, integers(-40, 40)); });
  }
  add("wide_integers",
      [](Problem& p) { sort_rows(p, kI64, {300}, integers(-(1LL << 50), 1LL << 50)); });
  add("not_finite", [](Problem& p) {
    sort_rows(p, kF32, {3, 20},
              listed({kNan, 0, -0.0, kInfinity, 1e-40, -kNan, -kInfinity, -1e-40, 2}));
  });
  add("transposed", [](Problem& p) { sort_rows(p, kF32, {9, 70}, uniform(), View::Transposed); });
  add("symbolic", [](Problem& p) { sort_rows(p, kF32, symbolic_rows(p), uniform()); });
}

void add_scan_cases(Catalog& catalog) {
  const auto add = [&](const std::string& name, const Scan& scan, const Shape& shape) {
    catalog.problem(Profile::Vision, "vision/scan/" + name,
                    [=](Problem& p) { scan.add(p, shape); });
  };
  for (const Shape& shape : kRowShapes) {
    add("sum/" + name_of(shape), {TENON_REDUCE_SUM}, shape);
  }
  for (const auto& [name, kind] :
       std::map<std::string, int64_t>{{"sum", TENON_REDUCE_SUM},
                                      {"product", TENON_REDUCE_PRODUCT},
                                      {"maximum", TENON_REDUCE_MAXIMUM},
                                      {"minimum", TENON_REDUCE_MINIMUM}}) {
    for (const TenonType type : {kF32, kI64}) {
      add(text(name, "/", type_name(type)), {kind, type}, {3, 2500});
    }
    add(name + "/segments", {.kind = kind, .segment = 37}, {3, 2500});
    add(name + "/not_finite",
        {.kind = kind, .fill = listed({1, kInfinity, 2, kNan, 3, -kInfinity, 1})}, {7, 4});
  }
  add("sum/f16", {TENON_REDUCE_SUM, kF16}, {3, 2500});
  add("sum/i32", {TENON_REDUCE_SUM, kI32}, {3, 2500});
  add("sum/long_segments", {.kind = TENON_REDUCE_SUM, .segment = 5003}, {20000});
  add("sum/transposed", {.kind = TENON_REDUCE_SUM, .segment = 3, .view = View::Transposed},
      {70, 90});
  catalog.problem(Profile::Vision, "vision/scan/sum/symbolic",
                  [](Problem& p) { Scan{TENON_REDUCE_SUM}.add(p, symbolic_rows(p)); });
}

}  // namespace

void add_ordering_cases(Catalog& catalog) {
  add_sort_cases(catalog);
  add_scan_cases(catalog);
}

}  // namespace tenon::conformance
