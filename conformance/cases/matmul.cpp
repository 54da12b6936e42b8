// MATMUL of plain operands.
#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

struct Product {
  TenonType left = kF32;
  TenonType right = kF32;
  std::array<sdk::Dim, 3> size{19, 45, 70};  // m, n, k
  Shape batch{};
  std::array<View, 3> views{};
  TenonType result = kF32;
  TenonPrecision precision = TENON_PRECISION_MIXED;
};

void build(Problem& p, const Product& product) {
  const auto shape = [&](size_t rows, size_t columns) {
    Shape whole = product.batch;
    whole.insert(whole.end(), {product.size[rows], product.size[columns]});
    return whole;
  };
  const bool integer = product.left == TENON_TYPE_I8;
  const Fill fill = integer ? integers(-128, 127) : uniform();
  const int32_t a = p.input(product.left, shape(0, 2), fill, product.views[0]);
  const int32_t b = p.input(product.right, shape(1, 2), fill, product.views[1]);
  if (product.size[1].constant() && product.size[2].constant()) {
    p.with_role(b, TENON_ROLE_CONSTANT);
  }
  p.request.precision = product.precision;
  p.node(TENON_OP_MATMUL, {a, b},
         {p.output(integer ? kI32 : product.result, shape(0, 1), product.views[2])});
}

using Sizes = std::vector<std::array<sdk::Dim, 3>>;

Sizes tile_edges() {
  Sizes sizes;
  for (const int64_t edge : {4, 8, 16, 32, 64, 128, 256}) {
    for (const int64_t size : {edge - 1, edge, edge + 1}) {
      sizes.insert(sizes.end(), {{size, 48, 64}, {18, size, 64}, {18, 48, size}});
    }
  }
  std::ranges::sort(
      sizes, {}, [](const auto& s) { return std::array{s[0].factor, s[1].factor, s[2].factor}; });
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  return sizes;
}

void add_for_types(Catalog& catalog, TenonType left, TenonType right, bool thorough) {
  const Profile profile = left == kF32 && right == kF32 ? Profile::Base : Profile::Quantized;
  const std::string prefix = text("matmul/", type_name(left), "_", type_name(right), "/");
  const auto add = [&](const std::string& name, Product product) {
    product.left = left;
    product.right = right;
    catalog.problem(profile, prefix + name, [=](Problem& p) { build(p, product); });
  };
  Sizes sizes{{1, 1, 1},      {1, 97, 211}, {1, 256, 2048}, {2, 130, 512},  {13, 7, 1},
              {16, 64, 1024}, {5, 3, 0},    {0, 5, 8},      {130, 136, 192}};
  if (thorough) {
    const Sizes edges = tile_edges();
    sizes.insert(sizes.end(), edges.begin(), edges.end());
    sizes.insert(sizes.end(), {{4, 0, 8},
                               {1, 1, 4099},
                               {97, 1, 211},
                               {1, 4099, 64},
                               {3, 40, 14336},
                               {101, 103, 107},
                               {264, 520, 136},
                               {40, 48, 4096}});
  }
  for (const auto& size : sizes) {
    add(name_of(Shape(size.begin(), size.end())), {.size = size});
  }
  add("batch/2x3", {.batch = {2, 3}});
  for (const int64_t rows : {1, 70}) {
    const std::array<sdk::Dim, 3> size{rows, 64, 128};
    add(text("exact/", rows), {.size = size, .precision = TENON_PRECISION_EXACT});
    if (!thorough) {
      continue;
    }
    add(text("tf32/", rows), {.size = size, .precision = TENON_PRECISION_TF32});
    add(text("batch/broadcast_left/", rows),
        {.size = size, .batch = {3}, .views = {View::Broadcast}});
    add(text("batch/broadcast_right/", rows),
        {.size = size, .batch = {3, 2}, .views = {View::Dense, View::Broadcast}});
    for (const View view : kInputViews) {
      add(text("view/left_", name_of(view), "/", rows), {.size = size, .views = {view}});
      add(text("view/right_", name_of(view), "/", rows),
          {.size = size, .views = {View::Dense, view}});
    }
    for (const View view : kOutputViews) {
      add(text("view/output_", name_of(view), "/", rows),
          {.size = size, .views = {View::Dense, View::Dense, view}});
    }
  }
  for (const sdk::Symbol range : {sdk::Symbol{2, 16}, sdk::Symbol{17, 512}, sdk::Symbol{0, 100}}) {
    catalog.problem(
        profile, text(prefix, "symbolic_rows/", range.minimum, "_to_", range.maximum),
        [=](Problem& p) {
          const sdk::Dim rows = p.symbol(
              range, {range.minimum + 1, range.minimum, std::min<int64_t>(range.maximum, 139)});
          build(p, {left, right, {rows, 80, 128}});
        });
  }
  catalog.problem(profile, prefix + "symbolic_columns_and_depth", [=](Problem& p) {
    const sdk::Dim columns = p.symbol({1, 200}, {200, 1, 33});
    build(p, {left, right, {9, columns, p.symbol({1, 200}, {7, 200, 64})}});
  });
}

}  // namespace

int32_t multiply(Problem& problem, int32_t a, int32_t b) {
  Shape shape = problem[a].shape;
  shape.back() = problem[b].size(-2);
  return problem.node(TENON_OP_MATMUL, {a, b}, {problem.output(kF32, shape)});
}

void add_matmul_cases(Catalog& catalog) {
  constexpr TenonType kE4M3 = TENON_TYPE_F8_E4M3;
  constexpr TenonType kE5M2 = TENON_TYPE_F8_E5M2;
  using Pairs = std::vector<std::pair<TenonType, TenonType>>;
  for (const auto& [left, right] : Pairs{{kF32, kF32}, {kF32, kF16}, {kBf16, kBf16}}) {
    add_for_types(catalog, left, right, true);
  }
  for (const auto& [left, right] : Pairs{{kF32, kBf16},
                                         {kF16, kF16},
                                         {kF16, kF32},
                                         {kBf16, kF16},
                                         {kE4M3, kE4M3},
                                         {kE5M2, kE4M3},
                                         {kF32, kE5M2},
                                         {TENON_TYPE_I8, TENON_TYPE_I8}}) {
    add_for_types(catalog, left, right, false);
  }
  for (const auto& [left, result] : Pairs{{kE4M3, kBf16}, {kE5M2, kF32}}) {
    const Product product{.left = left,
                          .right = kE4M3,
                          .size = {300, 328, 624},
                          .result = result,
                          .precision = TENON_PRECISION_TF32};
    catalog.problem(Profile::Quantized, text("matmul/", type_name(left), "_f8_e4m3/tf32"),
                    [=](Problem& p) { build(p, product); });
  }
  catalog.problem(Profile::Quantized, "matmul/bf16_into_bf16/many_tiles", [](Problem& p) {
    build(p, {.left = kBf16, .right = kBf16, .size = {1100, 2568, 80}, .result = kBf16});
  });
  for (const TenonType result : {kBf16, kF32}) {
    catalog.problem(
        Profile::Quantized, text("matmul/bf16_into_", type_name(result), "/deep"), [=](Problem& p) {
          build(p, {.left = kBf16, .right = kBf16, .size = {200, 200, 1352}, .result = result});
        });
  }
  for (const int64_t rows : {1, 8, 130}) {
    for (const TenonType type : {kF16, kBf16}) {
      for (const TenonType operands : {kF32, type}) {
        catalog.problem(
            Profile::Quantized,
            text("matmul/", type_name(operands), "_into_", type_name(type), "/", rows),
            [=](Problem& p) {
              build(
                  p,
                  {.left = operands, .right = operands, .size = {rows, 136, 256}, .result = type});
            });
      }
    }
    catalog.problem(Profile::Base, text("matmul/f32_f32/not_finite/", rows), [=](Problem& p) {
      const auto spoiled = [](int64_t at, double value) {
        return
            [=](int64_t i, Random& random) { return i == at ? value : uniform(0.1, 1)(i, random); };
      };
      multiply(p, p.input(kF32, {rows, 37}, spoiled(37 * 5 + 36, kNan)),
               p.input(kF32, {21, 37}, spoiled(37 * 4, kInfinity)));
    });
    catalog.problem(Profile::Base, text("matmul/f32_f32/subnormal/", rows), [=](Problem& p) {
      multiply(p, p.input(kF32, {rows, 32}, uniform(1e-41, 1e-39)),
               p.input(kF32, {9, 32}, uniform(1, 1e6)));
    });
  }
}

}  // namespace tenon::conformance
