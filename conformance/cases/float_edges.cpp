// What compilers of kernels get wrong about floats: they fold constants by the rules of real
// numbers, and take subnormals as zero.
#include "cases/programs.hpp"
#include "reference/arithmetic.hpp"

namespace tenon::conformance {
namespace {

using MakeConstant = std::function<Term(sdk::ExpressionBuilder&)>;

constexpr int64_t kSpecialCount = 9;

Fill special_values() { return listed({1, -2, 0, kNan, -0.0, kInfinity, -kInfinity, 0.5, 1e19}); }

/// One MAP, whose row i is the term i of each special value.
void rows_of_terms(Problem& p, int64_t rows, const std::function<Terms(Term)>& terms_of) {
  const Shape shape{rows, kSpecialCount};
  p.map({p.input(kF32, shape, special_values())}, {p.output(kF32, shape)},
        [&](sdk::ExpressionBuilder& b, const Terms& in) {
          const Terms terms = terms_of(in[0]);
          Term chosen = terms.at(0);
          for (int64_t row = 1; row < rows; ++row) {
            chosen = select(equal(b.coordinate(0), b.integer(row, kI64)), terms.at(row), chosen);
          }
          return Terms{chosen};
        });
}

/// A reciprocal shows the sign of a zero.
void beside_a_constant(Problem& p, const MakeConstant& make) {
  rows_of_terms(p, 2 * 14, [&](Term x) {
    const Term constant = make(*x.builder);
    Terms terms;
    for (const auto& [a, b] : {std::pair(x, constant), {constant, x}}) {
      terms.insert(terms.end(),
                   {a / b, a * b, a + b, a - b, a % b, apply(TENON_IR_POW, a, b), minimum(a, b),
                    maximum(a, b), 1 / (a + b), 1 / (a * b), cast(a < b, kF32), cast(a <= b, kF32),
                    cast(equal(a, b), kF32), 1 / (a - b)});
    }
    return terms;
  });
}

void identities(Problem& p) {
  rows_of_terms(p, 9, [](Term x) {
    // NOLINTBEGIN(misc-redundant-expression): infinity and NaN break each of these identities
    return Terms{x - x,
                 x / x,
                 x + -x,
                 x + 1 - x,
                 cast(equal(x, x), kF32),
                 cast(not_equal(x, x), kF32),
                 cast(x <= x, kF32),
                 x * 1e30 * 1e-30,
                 cast(x > 0, kF32) * x};
    // NOLINTEND(misc-redundant-expression)
  });
}

/// Each of these, of an input and a zero, fills a row.
constexpr std::array<TenonOpcode, 2> kWithZero{TENON_IR_DIVIDE, TENON_IR_MULTIPLY};

void zero_in_a_program(Problem& p, bool from_local) {
  p.input(kF32, {kSpecialCount}, special_values());
  p.output(kF32, {std::ssize(kWithZero) * kSpecialCount});
  const auto write = [=](ProgramBuilder& k, const Buffers& b) {
    const Term zero = from_local ? k.local(kF32)[0] : k.real(0);
    k.each([&](Term i) {
      for (const TenonOpcode opcode : kWithZero) {
        b[1].store(i, apply(opcode, b[0][i % kSpecialCount], zero));
        i = i + kSpecialCount;
      }
    });
  };
  program(p, 1, {kSpecialCount}, write, each_element([](auto all, int64_t i) {
            return reference::real(kWithZero.at(i / kSpecialCount), (*all[0])[i % kSpecialCount],
                                   {});
          }));
}

void add_constant_cases(Catalog& catalog) {
  const auto literal = [](double value) -> MakeConstant {
    return [=](sdk::ExpressionBuilder& b) { return b.real(static_cast<float>(value)); };
  };
  const std::vector<std::pair<std::string, MakeConstant>> constants{
      {"zero", literal(0)},
      {"negative_zero", literal(-0.0)},
      {"infinity", literal(kInfinity)},
      {"negative_infinity", literal(-kInfinity)},
      {"nan", literal(kNan)},
      {"computed_zero", [](auto& b) { return apply(TENON_IR_FLOOR, b.real(0.5)); }},
      {"converted_zero", [](auto& b) { return cast(b.integer(0), kF32); }},
      {"computed_infinity", [](auto& b) { return 1 / b.real(0); }}};
  for (const auto& [name, make] : constants) {
    catalog.problem(Profile::Base, "known/constant/" + name,
                    [maker = make](Problem& p) { beside_a_constant(p, maker); });
  }
  catalog.problem(Profile::Base, "known/constant/divisor", [](Problem& p) {
    const int32_t y = p.map({p.input(kF32, {4}, listed({1, -2, 0, kNan}))}, {p.output(kF32, {4})},
                            [](auto&, const Terms& in) { return Terms{in[0] / 0.0}; });
    p.known[y] = {kInfinity, -kInfinity, kNan, kNan};
  });
  catalog.problem(Profile::Base, "known/constant/identities", identities);
  catalog.problem(Profile::Programs, "known/constant/program",
                  [](Problem& p) { zero_in_a_program(p, false); });
  catalog.problem(Profile::Programs, "known/constant/program_local",
                  [](Problem& p) { zero_in_a_program(p, true); });
}

void subnormals_in_a_program(Problem& p) {
  constexpr double kSubnormal = 0x1p-140;
  p.input(kF32, {64}, constant(kSubnormal));
  p.output(kF32, {4 * 64});
  const auto write = [](ProgramBuilder& k, const Buffers& b) {
    const Term i = global_unit(k);
    const Term x = b[0][i];
    b[1].store(i, x * 3 - x - x);
    b[1].store(i + 64, select(x > 0, x, k.real(1)));
    b[1].store(i + 128, k.plane_sum(x) / cast(k.plane_width(), kF32));
    b[1].store(i + 192, k.plane_maximum(select(equal(k.unit() % 2, 0), x, -x)));
  };
  program(p, 1, {64, {64, 1, 1}}, write,
          each_element([](auto, int64_t) { return Number{kSubnormal}; }));
}

void add_subnormal_cases(Catalog& catalog) {
  const Fill subnormals = uniform(-2e-39, 8e-39);
  catalog.problem(Profile::Programs, "known/subnormals/program", subnormals_in_a_program);
  catalog.problem(Profile::Quantized, "known/subnormals/dequantize", [](Problem& p) {
    const sdk::Scheme mxfp4 = sdk::Scheme::gguf(TENON_FORMAT_MXFP4);
    const int32_t x = p.quantized(mxfp4, {1, 32});
    p.sources[x].blocks.assign(mxfp4.block_bytes, 0x2f);
    p.sources[x].blocks[0] = 0;  // the least scale
    p.node(TENON_OP_DEQUANTIZE, {x}, {p.output(kF32, {1, 32})});
  });
  for (const TenonOp op : {TENON_OP_RMS_NORM, TENON_OP_LAYER_NORM}) {
    catalog.problem(Profile::Fused, text("known/subnormals/", sdk::op_name(op)), [=](Problem& p) {
      p.node(op, {p.input(kF32, {3, 100}, subnormals), p.input(kF32, {100})},
             {p.output(kF32, {3, 100})}, {{TENON_ATTRIBUTE_EPSILON, {.real = 1e-5}}});
    });
  }
  catalog.problem(Profile::Fused, "known/subnormals/rope", [=](Problem& p) {
    p.node(TENON_OP_ROPE,
           {p.input(kF32, {3, 16}, subnormals), p.input(kI32, {3}, integers(0, 9)),
            rope_frequencies(p, 8)},
           {p.output(kF32, {3, 16})}, {{TENON_ATTRIBUTE_HEAD_SIZE, {16}}});
  });
}

}  // namespace

void add_float_edge_cases(Catalog& catalog) {
  add_constant_cases(catalog);
  add_subnormal_cases(catalog);
}

}  // namespace tenon::conformance
