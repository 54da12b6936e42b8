// REDUCE.
#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

struct Reduction {
  std::string_view name;
  int64_t kind;
};

constexpr std::array<Reduction, 6> kReductions{{{"sum", TENON_REDUCE_SUM},
                                                {"product", TENON_REDUCE_PRODUCT},
                                                {"maximum", TENON_REDUCE_MAXIMUM},
                                                {"minimum", TENON_REDUCE_MINIMUM},
                                                {"arg_maximum", TENON_REDUCE_ARG_MAXIMUM},
                                                {"arg_minimum", TENON_REDUCE_ARG_MINIMUM}}};

void reduce(Problem& p, int64_t kind, TenonType type, Shape shape, Fill fill = {},
            View view = View::Dense, View result = View::Dense) {
  if (!fill) {
    fill = sdk::is_index(type)            ? integers(-1000, 1000)
           : kind == TENON_REDUCE_PRODUCT ? uniform(0.99, 1.01)
                                          : uniform();
  }
  const int32_t x = p.input(type, shape, fill, view);
  shape.back() = 1;
  const TenonType index = type == kI64 ? kI64 : kI32;
  p.node(TENON_OP_REDUCE, {x},
         {p.output(kind >= TENON_REDUCE_ARG_MAXIMUM ? index : type, shape, result)},
         {{TENON_ATTRIBUTE_REDUCTION, {kind}}});
}

}  // namespace

void add_reduce_cases(Catalog& catalog) {
  const Profile base = Profile::Base;
  for (const Reduction& each : kReductions) {
    const int64_t kind = each.kind;
    const std::string name = text("reduce/", each.name, "/");
    for (const Shape& shape : std::vector<Shape>{{1},
                                                 {3, 0},
                                                 {0, 4},
                                                 {5, 2},
                                                 {3, 31},
                                                 {2, 3, 33},
                                                 {7, 256},
                                                 {2, 1025},
                                                 {1, 128257},
                                                 {2053, 7}}) {
      catalog.problem(base, text(name, "f32/", name_of(shape)),
                      [=](Problem& p) { reduce(p, kind, kF32, shape); });
    }
    for (const TenonType type : {kF16, kBf16, kI32, kI64}) {
      for (const Shape& shape : {Shape{2, 0}, Shape{5, 1031}}) {
        catalog.problem(Profile::Optional, text(name, type_name(type), "/", name_of(shape)),
                        [=](Problem& p) { reduce(p, kind, type, shape); });
      }
    }
    for (const View view : kInputViews) {
      catalog.problem(base, text(name, "view/", name_of(view)), [=](Problem& p) {
        reduce(p, kind, kF32, {3, 9, 70}, {}, view, View::Spread);
      });
    }
    catalog.problem(base, text(name, "symbolic"), [=](Problem& p) {
      const sdk::Dim rows = p.symbol({1, 40, 1}, {1, 40, 3});
      reduce(p, kind, kF32, {rows, p.symbol({1, 9000, 1}, {9000, 1, 77})});
    });
    catalog.problem(base, text(name, "not_finite"), [=](Problem& p) {
      reduce(p, kind, kF32, {6, 4},
             listed({1,          kNan,  2, kNan,  1,          kInfinity,  3,          kInfinity,
                     -kInfinity, 2,     1, 4,     -kInfinity, -kInfinity, -kInfinity, -kInfinity,
                     1e-40,      3e-40, 0, 2e-40, kInfinity,  1,          1,          -kInfinity}));
    });
    if (kind != TENON_REDUCE_PRODUCT) {
      catalog.problem(base, text(name, "ties"),
                      [=](Problem& p) { reduce(p, kind, kF32, {3, 70001}, integers(-40, 40)); });
    }
  }
}

}  // namespace tenon::conformance
