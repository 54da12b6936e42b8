// Random MATMULs, alone and fused, and quantizing and decoding.
#include "generated/subjects.hpp"

namespace tenon::conformance {
namespace {

using sdk::Term;

struct ProductShapes {
  Shape left;
  Shape right;
  Shape result;

  ProductShapes(Draft& d, sdk::Dim columns, sdk::Dim depth) {
    const sdk::Dim rows = d.dim("rows");
    const int64_t axes = d.choices.mostly_first<int64_t>("batch_axes", {0, 1, 2, 4});
    if (axes > 0 || d.size("batch") > 3) {
      left.assign(std::max<int64_t>(axes - 1, 0), 1);
      left.insert(left.begin(), d.dim("batch"));
      left.back() = axes > 1 ? 2 : left.back();
    }
    right = result = left;
    left.insert(left.end(), {rows, depth});
    right.insert(right.end(), {columns, depth});
    result.insert(result.end(), {rows, columns});
  }
};

void plain_product(Draft& d, TenonType left, TenonType right, TenonType result) {
  const sdk::Dim depth = d.dim("depth");
  const ProductShapes shapes(d, d.dim("columns"), depth);
  d.choose_precision();
  // Only an operand that is never rounded is sure to keep its infinities.
  const bool exact =
      d.p.request.precision == TENON_PRECISION_EXACT && left == kF32 && right == kF32;
  const int32_t a = d.input("a", left, shapes.left, exact ? Range::Special : Range::Wide);
  const bool squares = left == right && shapes.left == shapes.right && d.choices.chance("squares");
  const int32_t b = squares ? a : d.input("b", right, shapes.right, Range::Wide, true);
  d.p.node(TENON_OP_MATMUL, {a, b}, {d.output("c", result, shapes.result)});
}

/// A norm or an expression, or both, that give the products' left side.
int32_t left_side(Draft& d, const Shape& shape) {
  int32_t x = d.input("x", d.float_type("x"), shape, uniform());
  if (d.choices.chance("before", 4)) {
    const int32_t skip = d.input("skip", d.float_type("skip"), shape, uniform());
    x = d.p.map({x, skip}, {d.passed("sum", shape)},
                [](auto&, const Terms& in) { return Terms{in[0] + in[1]}; });
  }
  const auto norm = d.choices.among<TenonOp>("norm", {0, TENON_OP_RMS_NORM, TENON_OP_LAYER_NORM});
  return norm == 0 ? x : subject::add_norm(d, norm, x, d.passed("normed", shape));
}

/// One or two products, and then any of an expression, a RoPE and a write into a cache.
void add_projection(Draft& d, const std::string& name, int32_t left) {
  const Choices own = d.choices.within(name);
  const int64_t head = own.among<int64_t>("head_size", {16, 64, 128, 6});
  const Shape shape{d.p[left].size(0), head * std::max<int64_t>(d.size("heads") * 16 / head, 1)};
  const int64_t after = own.below("after", 4);  // nothing, a bias, a residual, a gate
  const bool turns = own.chance("rope", 3);
  const bool caches = own.chance("cache", 3);
  int64_t nodes_left = (after > 0 ? 1 : 0) + (turns ? 1 : 0) + (caches ? 1 : 0);
  const auto next = [&](const std::string& part) {
    const std::string whole = text(name, ".", part);
    return nodes_left-- > 0 ? d.passed(whole, shape) : d.output(whole, d.float_type(whole), shape);
  };
  const auto product = [&](const std::string& part, int32_t y) {
    const std::string whole = own.chance(part + ".own_format", 4) ? text(name, ".", part) : "w";
    const Shape matrix{shape[1], d.p[left].size(1)};
    const int32_t weights =
        d.choices.within(whole).chance("plain", 3)
            ? d.input(whole, d.float_type(whole), matrix, uniform(-0.1, 0.1), true)
            : d.quantized(whole, d.scheme(whole, matrix[1].factor), matrix);
    return d.p.node(TENON_OP_MATMUL, {left, weights}, {y});
  };

  int32_t y = product("w", next("product"));
  if (after > 0) {
    const int32_t other = after == 3 ? product("up", d.passed(name + ".up_product", shape))
                                     : d.input(name + ".other", kF32, shape, uniform());
    if (after == 1) {
      d.p[other].strides[0] = 0;
    }
    y = d.p.map({y, other}, {next("mapped")}, [=](auto&, const Terms& in) {
      return Terms{after == 3 ? apply(TENON_IR_TANH, in[0]) * in[1] : in[0] + in[1]};
    });
  }
  if (turns) {
    y = subject::add_rope(d, name + ".rope", head, y, next("turned"));
  }
  if (caches) {
    const int64_t room = d.largest(shape[0]) + 5;
    const int32_t indices = subject::distinct_indices(d, shape[0], room);
    const int32_t cache = d.output(name + ".kept", d.float_type(name + ".kept"), {room, shape[1]});
    d.p.sources[cache].fill = uniform();
    d.p.node(TENON_OP_SCATTER, {y, indices}, {d.p.with_role(cache, TENON_ROLE_STATE)});
  }
}

}  // namespace

void subject::matmul_f32(Draft& d) { plain_product(d, kF32, kF32, kF32); }

void subject::matmul_narrow(Draft& d) {
  if (d.choices.chance("integers", 8)) {
    plain_product(d, TENON_TYPE_I8, TENON_TYPE_I8, kI32);
    return;
  }
  const std::vector<TenonType> types{kF16, kBf16, kF32, TENON_TYPE_F8_E4M3, TENON_TYPE_F8_E5M2};
  const TenonType right = d.choices.mostly_first("b.type", types);
  const auto left = d.choices.among<TenonType>("a.type", {kF32, right, kF16, kBf16});
  plain_product(d, left, right, d.float_type("c"));
}

void subject::matmul_quantized(Draft& d) {
  const int64_t length = 64 * d.size("blocks");
  const sdk::Scheme scheme = d.scheme("b", length);
  const int64_t cut = d.choices.chance("partial_block", 6) ? 3 : 0;
  const ProductShapes shapes(d, d.size("columns"), sdk::round_up(length, scheme.block) - cut);
  d.choose_precision();
  const int64_t sides = d.choices.chance("other_sides", 6) ? d.choices.below("sides", 2) + 1 : 0;
  const int32_t a = sides == 0 ? d.input("a", d.float_type("a"), shapes.left, Range::Wide)
                               : d.quantized("a", d.scheme("a", length), shapes.left);
  const int32_t b = sides == 2 ? d.input("b", d.float_type("b"), shapes.right, Range::Tame)
                               : d.quantized("b", scheme, shapes.right);
  d.p.node(TENON_OP_MATMUL, {a, b}, {d.output("c", d.float_type("c"), shapes.result)});
}

void subject::fused_products(Draft& d) {
  const int64_t width = d.size("blocks") * d.choices.mostly_first<int64_t>("block", {256, 32, 25});
  const int32_t left = left_side(d, {d.dim("rows"), width});
  d.choose_precision();
  for (int64_t i = d.choices.below("more_projections", 3); i >= 0; --i) {
    add_projection(d, text("p", i), left);
  }
}

void subject::dequantize(Draft& d) {
  const Shape shape = batched_rows(d, d.size("length"));
  const int32_t x = d.quantized("x", d.scheme("x", d.size("length")), shape);
  d.p.node(TENON_OP_DEQUANTIZE, {x}, {d.output("y", d.float_type("y"), shape)});
}

void subject::quantize(Draft& d) {
  const Shape shape{d.dim("batch"), d.size("rows"), d.size("length")};
  const sdk::Scheme any = d.scheme("y", d.size("length"));
  const int32_t x = d.input("x", d.float_type("x"), shape, Range::Special);
  d.p.node(TENON_OP_QUANTIZE, {x},
           {d.p.quantized(any.writable() ? any : sdk::Scheme::gguf(TENON_FORMAT_Q4_0), shape)});
}

}  // namespace tenon::conformance
