// Random requests that work along a row: reductions, norms, softmax and RoPE.
#include "generated/subjects.hpp"

namespace tenon::conformance {
namespace {

Fill reduced_data(const Draft& d, TenonType type, int64_t kind) {
  if (kind >= TENON_REDUCE_ARG_MAXIMUM && d.choices.chance("x.ties")) {
    return in_patterns(integers(-1, 1), d.size("length"), 0);
  }
  if (sdk::is_index(type)) {
    return d.data("x", type, Range::Wide);
  }
  if (kind == TENON_REDUCE_PRODUCT) {
    return [](int64_t i, Random& random) {
      return uniform(0.99, 1.01)(i, random) * (random() % 2 == 0 ? 1 : -1);
    };
  }
  // On a slope the winner is the first of its row, or the last.
  const double slope = d.choices.mostly_first<double>("x.slope", {0, 0x1p-4, -0x1p-4});
  if (slope != 0 && kind != TENON_REDUCE_SUM) {
    return [=](int64_t i, Random&) { return slope * static_cast<double>(i); };
  }
  const Fill plain = d.data("x", type, Range::Special);
  const double blank = d.choices.among<double>("x.blank", {1, 0, -kInfinity, kInfinity});
  return blank == 1 ? plain : in_patterns(plain, d.size("length"), blank);
}

void random_reduce(Draft& d, TenonType type) {
  const int64_t kind = TENON_REDUCE_SUM + d.choices.below("reduction", 6);
  Shape shape = subject::batched_rows(d, d.dim("length"));
  const int32_t x = d.input("x", type, shape, reduced_data(d, type, kind));
  shape.back() = 1;
  const TenonType result = kind >= TENON_REDUCE_ARG_MAXIMUM ? d.index_type("y")
                           : sdk::is_index(type)            ? type
                                                            : d.float_type("y");
  d.p.node(TENON_OP_REDUCE, {x}, {d.output("y", result, shape)},
           {{TENON_ATTRIBUTE_REDUCTION, {kind}}});
}

TenonOp row_op(const Draft& d) {
  return d.choices.among<TenonOp>("op", {TENON_OP_RMS_NORM, TENON_OP_LAYER_NORM, TENON_OP_SOFTMAX});
}

}  // namespace

void subject::reduce_f32(Draft& d) { random_reduce(d, kF32); }

void subject::reduce_any_type(Draft& d) {
  random_reduce(d, d.choices.among<TenonType>("x.type", {kF16, kBf16, kI32, kI64}));
}

int32_t subject::add_norm(Draft& d, TenonOp op, int32_t x, int32_t y) {
  if (op == TENON_OP_SOFTMAX) {
    return d.p.node(op, {x}, {y});
  }
  std::vector<int32_t> inputs{x};
  for (const char* name : {"weight", "bias"}) {
    const bool allowed = inputs.size() == 1 || op == TENON_OP_LAYER_NORM;
    if (allowed) {
      inputs.push_back(
          d.choices.within(name).chance("absent", 4)
              ? kNone
              : d.input(name, d.float_type(name), {d.p[x].size(-1)}, Range::Tame, true));
    }
  }
  const double epsilon = d.choices.among<double>("epsilon", {1e-5, 1e-6, 1e-3, 0.5, 0.25});
  return d.p.node(op, inputs, {y}, {{TENON_ATTRIBUTE_EPSILON, {.real = epsilon}}});
}

void subject::norm_or_softmax(Draft& d) {
  const TenonOp op = row_op(d);
  const TenonType type = d.float_type("x");
  // Beside small values an epsilon counts, and a softmax must not overflow at large ones.
  const double scale = d.choices.mostly_first<double>("x.scale", {1, 0x1p-9, 30});
  const double shift = d.choices.mostly_first<double>("x.shift", {0, 100, -100});
  const bool masked = op == TENON_OP_SOFTMAX && d.choices.chance("x.masked", 3);
  Fill fill = [=, plain = d.data("x", type, Range::Tame)](int64_t i, Random& random) {
    return masked && random() % 3 != 0 ? -kInfinity : scale * (plain(i, random) + shift);
  };
  if (d.choices.chance("x.patterned")) {
    fill = in_patterns(fill, d.size("length"), op == TENON_OP_SOFTMAX ? -kInfinity : 0);
  }
  const int32_t x = d.input("x", type, batched_rows(d, d.dim("length")), fill);
  add_norm(d, op, x, d.output_or_over("y", d.float_type("y"), x));
}

void subject::fused_rows(Draft& d) {
  Shape shape = batched_rows(d, d.dim("length"));
  const auto operand = [&](const char* name) {
    return d.input(name, d.float_type(name), shape, uniform());
  };
  const int64_t maps = d.choices.below("maps", 3);  // before, after, or both
  int32_t x = operand("x");
  if (maps != 1) {
    const int32_t skip = operand("skip");
    const double factor = d.choices.among<double>("factor", {1, 0.5, -2});
    const int32_t sum = d.choices.chance("in_place", 4) ? d.output_or_over("sum", d.p[x].type, x)
                                                        : d.passed("sum", shape);
    x = d.p.map({x, skip}, {sum},
                [=](auto&, const Terms& in) { return Terms{in[0] * factor + in[1]}; });
  }
  const bool reduces = d.choices.chance("reduces", 4);
  shape.back() = reduces ? 1 : shape.back();
  const int32_t y = maps == 0 ? d.output("y", d.float_type("y"), shape) : d.passed("y", shape);
  if (reduces) {
    const auto kind =
        d.choices.among<int64_t>("reduction", {TENON_REDUCE_SUM, TENON_REDUCE_MAXIMUM});
    d.p.node(TENON_OP_REDUCE, {x}, {y}, {{TENON_ATTRIBUTE_REDUCTION, {kind}}});
  } else {
    add_norm(d, row_op(d), x, y);
  }
  if (maps != 0) {
    const int32_t gate = operand("gate");
    d.p.map({gate, y}, {d.output("z", d.float_type("z"), shape)},
            [](sdk::ExpressionBuilder& b, const Terms& in) {
              return Terms{in[1] * in[0] + cast(b.coordinate(0) & 3, kF32)};
            });
  }
}

int32_t subject::add_rope(Draft& d, const std::string& name, int64_t head_size, int32_t x,
                          int32_t y) {
  const Choices own = d.choices.within(name);
  const int64_t pairs =
      own.chance("partial", 3) ? own.size("turned", head_size / 2) : head_size / 2;
  const int64_t last = own.among<int64_t>("last_position", {100, 5000, 70'000, 1 << 20, 1 << 26});
  const int64_t first = own.chance("negative", 6) ? -last : last / 2;
  // The IR's sine and cosine hold their accuracy for angles up to 2^20.
  const double top = std::min(1.0, 0x1p20 / static_cast<double>(last));
  const double base = own.among<double>("base", {1e4, 5e5});
  const int32_t positions = d.input(name + ".positions", d.index_type(name + ".positions"),
                                    {d.p[x].size(0)}, integers(first, last));
  const auto frequency = [=](int64_t i, Random& random) {
    return top * uniform(0.9, 1)(i, random) *
           std::pow(base, -static_cast<double>(i) / static_cast<double>(pairs));
  };
  const int32_t frequencies = d.input(name + ".frequencies", kF32, {pairs}, frequency, true);
  return d.p.node(TENON_OP_ROPE, {x, positions, frequencies}, {y},
                  {{TENON_ATTRIBUTE_HEAD_SIZE, {head_size}},
                   {TENON_ATTRIBUTE_INTERLEAVED, {own.below("interleaved", 2)}}});
}

void subject::rope(Draft& d) {
  const int64_t head_size = 2 * d.size("pairs") + (d.choices.chance("odd_head", 6) ? 1 : 0);
  const Shape shape{d.dim("rows"), d.size("heads") * head_size};
  const int32_t x = d.input("x", d.float_type("x"), shape, Range::Wide);
  add_rope(d, "rope", head_size, x, d.output_or_over("y", d.float_type("y"), x));
}

}  // namespace tenon::conformance
