// Random MAPs.
#include "generated/subjects.hpp"

namespace tenon::conformance {
namespace {

using sdk::Term;

/// Grows a float and an integer, one instruction at a time. Whatever jumps, such as a comparison or
/// a cast, reads only values that carry no rounding.
class Chains {
 public:
  Chains(sdk::ExpressionBuilder& builder, const Terms& inputs, const Draft& d, int rank)
      : real_(builder.real(0.25F)), whole_(builder.integer(5, kI64)) {
    leaves_ = inputs;
    const bool has_coordinates = inputs.empty() || d.choices.chance("coordinates", 3);
    for (int axis = 0; has_coordinates && axis < rank; ++axis) {
      leaves_.push_back(builder.coordinate(axis));
    }
    const bool has_symbols = d.choices.chance("symbols", 3);
    for (size_t symbol = 0; has_symbols && symbol < d.p.request.symbols.size(); ++symbol) {
      leaves_.push_back(builder.symbol(static_cast<int64_t>(symbol)));
    }
    for (const Term leaf : leaves_) {
      real_ = real_ * 0.5 + as_real(leaf);
      whole_ = whole_ * 31 + cast(leaf, kI64);
    }
  }

  void grow(const Choices& step) {
    const Term leaf = leaves_[step.below("leaf", std::ssize(leaves_))];
    const bool constant = step.chance("constant");
    if (step.chance("integer")) {
      const TenonType type = step.among<TenonType>("type", {kI64, kI32});
      const double wide = type == kI64 ? 0x1p32 + 7 : INT32_MIN;
      const Term a = cast(whole_, type);
      const Term b = constant ? a.constant(step.among<double>(
                                    "number", {7, -1, 0, 1, 2, -8, 31, 32, 33, 64, 65536, wide}))
                              : cast(leaf, type);
      const TenonOpcode opcode = step.among("opcode", kIntegerOpcodes);
      const Term result = step.chance("swapped", 4) ? apply(opcode, b, a) : apply(opcode, a, b);
      whole_ = whole_ * 3 + cast(result, kI64);
      return;
    }
    const Term b =
        constant
            ? real_.constant(step.among<double>("number", {3, 3.001, -3, 0.1, 0, 1, -1, 2, 0.5}))
            : as_real(leaf);
    real_ = real_step(step.below("instruction", 16), b, as_real(leaves_[0]));
  }

  Term result(TenonType type, int64_t number) const {
    const TenonType wide = sdk::compute_type(type);
    return wide == kF32    ? real_ + static_cast<double>(number)
           : wide == kBool ? equal((whole_ >> static_cast<double>(number + 1)) & 1, 0)
                           : cast(whole_ + static_cast<double>(number), wide);
  }

 private:
  static inline const std::vector<TenonOpcode> kIntegerOpcodes{
      TENON_IR_ADD,     TENON_IR_SUBTRACT,  TENON_IR_MULTIPLY,   TENON_IR_DIVIDE,
      TENON_IR_MINIMUM, TENON_IR_MAXIMUM,   TENON_IR_REMAINDER,  TENON_IR_AND,
      TENON_IR_OR,      TENON_IR_XOR,       TENON_IR_SHIFT_LEFT, TENON_IR_SHIFT_RIGHT,
      TENON_IR_EQUAL,   TENON_IR_NOT_EQUAL, TENON_IR_LESS,       TENON_IR_LESS_EQUAL};

  static Term as_real(Term leaf) {
    return sdk::is_index(leaf.type()) ? cast(leaf % 5, kF32) : cast(leaf, kF32);
  }

  Term real_step(int64_t instruction, Term b, Term exact) const {
    const Term a = real_;
    const Term positive = apply(TENON_IR_ABS, a) + 0.5;
    const std::array<std::function<Term()>, 16> steps{
        [&] { return a + b; },
        [&] { return b - a; },
        [&] { return a * b + exact; },
        [&] { return a / (apply(TENON_IR_ABS, b) + 0.5); },
        [&] { return b / positive; },
        [&] { return minimum(a, b) + a; },
        [&] { return maximum(-a, b) + a; },
        [&] { return select(exact < b, a, -a); },
        [&] { return a + apply(TENON_IR_FLOOR, b) - apply(TENON_IR_ROUND, exact); },
        [&] { return apply(TENON_IR_TANH, a) + b; },
        [&] { return a * apply(TENON_IR_SIGMOID, a); },
        [&] { return apply(TENON_IR_ERF, b) + apply(TENON_IR_SQRT, positive); },
        [&] { return apply(TENON_IR_LOG, positive) + apply(TENON_IR_EXP, b); },
        [&] { return apply(TENON_IR_RSQRT, positive) * apply(TENON_IR_COS, b); },
        [&] { return apply(TENON_IR_POW, positive, b.constant(0.75)) + apply(TENON_IR_SIN, b); },
        [&] { return a + narrow(b, kBf16) - narrow(exact, kF16); }};
    return steps[instruction]();
  }

  Terms leaves_;
  Term real_;
  Term whole_;
};

void random_map(Draft& d, const std::vector<TenonType>& types) {
  const Shape shape = subject::batched_rows(d, d.dim("length"));
  const bool is_long = d.size("length") * d.size("rows") * d.size("batch") > 1 << 13;
  std::vector<int32_t> inputs(
      is_long ? 1 : d.choices.mostly_first<size_t>("inputs", {1, 2, 3, 0, 5, 9, 17}));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = text("x", i);
    const Choices own = d.choices.within(name);
    inputs[i] = i > 0 && own.chance("same_as_first", 8)
                    ? inputs[0]
                    : d.input(name, own.mostly_first("type", types), shape, Range::Tame);
  }
  std::vector<int32_t> outputs(is_long ? 1 : d.choices.mostly_first<size_t>("outputs", {1, 2, 5}));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string name = text("y", i);
    const TenonType type = d.choices.within(name).mostly_first("type", types);
    outputs[i] = i == 0 && !inputs.empty() ? d.output_or_over(name, type, inputs.back())
                                           : d.output(name, type, shape);
  }
  d.p.map(inputs, outputs, [&](sdk::ExpressionBuilder& builder, const Terms& in) {
    Chains chains(builder, in, d, static_cast<int>(shape.size()));
    for (int64_t i = d.choices.below("steps", is_long ? 1 : 9); i > 0; --i) {
      chains.grow(d.choices.within(text("step", i)));
    }
    Terms results;
    for (const int32_t output : outputs) {
      results.push_back(chains.result(d.p[output].type, std::ssize(results)));
    }
    return results;
  });
}

}  // namespace

void subject::map_of_base_types(Draft& d) { random_map(d, {kF32, kF16, kBf16, kI32, kI64, kBool}); }

void subject::map_of_any_types(Draft& d) {
  random_map(d, {TENON_TYPE_I8, TENON_TYPE_U8, TENON_TYPE_I16, TENON_TYPE_F8_E4M3,
                 TENON_TYPE_F8_E5M2, kF32, kI64});
}

}  // namespace tenon::conformance
