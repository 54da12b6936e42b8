// MAP: every instruction and type, then shapes and views.
#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

/// Each pair of these meets in the cases of two operands.
std::vector<double> edge_values(TenonType type) {
  if (sdk::compute_type(type) == kF32) {
    return {0,   -0.0, 1,     -1,     0.5,  -1.5,       2.5,       3,          -7.25,
            100, -100, 1e-40, -1e-44, 6e-8, 1.00390625, 1.0004883, 65504,      65520,
            464, 1e-3, 3e9,   -3e9,   1e19, -3e38,      kInfinity, -kInfinity, kNan};
  }
  if (type == kBool) {
    return {0, 1, 2};
  }
  return {0,    1,   -1,   2,     7,         -7,        31,     32,     63,      64,      127,
          -128, 255, 1000, 65537, INT32_MAX, INT32_MIN, 0x1p40, 0x1p63, -0x1p63, 16777217};
}

Fill typical_values(TenonOpcode opcode, TenonType type) {
  if (type != kF32) {
    return type == kBool ? integers(0, 1) : integers(-70000, 70000);
  }
  const bool positive = opcode == TENON_IR_SQRT || opcode == TENON_IR_RSQRT ||
                        opcode == TENON_IR_LOG || opcode == TENON_IR_POW;
  const bool angle = opcode == TENON_IR_SIN || opcode == TENON_IR_COS;
  return positive ? uniform(0, 12) : angle ? uniform(-1e5, 1e5) : uniform(-12, 12);
}

void instruction(Problem& p, TenonOpcode opcode, TenonType type, bool edges) {
  std::vector<double> values = edge_values(type);
  if (opcode == TENON_IR_SIN || opcode == TENON_IR_COS) {
    std::erase_if(values, [](double x) { return std::fabs(x) > 0x1p20 && std::isfinite(x); });
  }
  const int64_t count = edges ? std::ssize(values) * std::ssize(values) : 1021;
  const sdk::OpcodeInfo& info = sdk::opcode_info(opcode);
  std::vector<int32_t> inputs;
  for (int64_t repeat = 1; std::ssize(inputs) < info.operand_count; repeat = std::ssize(values)) {
    inputs.push_back(
        p.input(type, {count}, edges ? listed(values, repeat) : typical_values(opcode, type)));
  }
  const TenonType result = info.signature == sdk::Signature::Comparison ? kBool : type;
  p.map(inputs, {p.output(result, {count})}, [&](auto&, const Terms& in) {
    return Terms{in.size() == 1 ? apply(opcode, in[0]) : apply(opcode, in[0], in[1])};
  });
}

bool takes(sdk::Signature signature, TenonType type) {
  switch (signature) {
    case sdk::Signature::Real:
      return type == kF32;
    case sdk::Signature::Numeric:
      return type != kBool;
    case sdk::Signature::Logical:
      return type != kF32;
    case sdk::Signature::Integer:
      return sdk::is_index(type);
    default:
      return true;
  }
}

void add_instruction_cases(Catalog& catalog) {
  constexpr std::array<std::pair<TenonOpcode, TenonOpcode>, 4> kRuns{
      {{TENON_IR_FLOOR, TENON_IR_POW},
       {TENON_IR_NEGATE, TENON_IR_MAXIMUM},
       {TENON_IR_NOT, TENON_IR_SHIFT_RIGHT},
       {TENON_IR_EQUAL, TENON_IR_LESS_EQUAL}}};
  for (const TenonType type : {kF32, kI32, kI64, kBool}) {
    for (const auto& [first, last] : kRuns) {
      for (TenonOpcode opcode = first; opcode <= last; ++opcode) {
        const sdk::OpcodeInfo& info = sdk::opcode_info(opcode);
        for (const bool edges : {false, true}) {
          if (takes(info.signature, type)) {
            catalog.problem(
                Profile::Base,
                text("map/", info.name, "/", type_name(type), edges ? "/edges" : "/typical"),
                [=](Problem& p) { instruction(p, opcode, type, edges); });
          }
        }
      }
    }
    catalog.problem(Profile::Base, text("map/select/", type_name(type)), [=](Problem& p) {
      p.map({p.input(kBool, {301}, integers(0, 2)), p.input(type, {301}, listed(edge_values(type))),
             p.input(type, {301}, listed(edge_values(type), 3))},
            {p.output(type, {301})},
            [](auto&, const Terms& in) { return Terms{select(in[0], in[1], in[2])}; });
    });
  }
  catalog.problem(Profile::Base, "map/bitcast", [](Problem& p) {
    p.map({p.input(kF32, {99}), p.input(kI32, {99}, integers(0, 0x7f000000))},
          {p.output(kI32, {99}), p.output(kF32, {99})},
          [](auto&, const Terms& in) { return Terms{bitcast(in[0], kI32), bitcast(in[1], kF32)}; });
  });
}

bool in_base(TenonType type) { return sdk::is_float(type) || sdk::is_index(type) || type == kBool; }

void add_type_cases(Catalog& catalog) {
  for (TenonType from = kF32; from <= kI64; ++from) {
    for (TenonType to = kF32; to <= kI64; ++to) {
      const uint64_t needed = uint64_t{1} << from | uint64_t{1} << to;
      catalog.problem(
          in_base(from) && in_base(to) ? Profile::Base : Profile::Optional,
          text("map/cast/", type_name(from), "_to_", type_name(to)),
          [=](Problem& p) {
            const Fill edges = listed(edge_values(from));
            const Fill typical = from == kBool ? integers(0, 1) : uniform(-500, 500);
            const auto fill = [=](int64_t i, Random& random) {
              return (i < 64 ? edges : typical)(i, random);
            };
            p.map({p.input(from, {523}, fill)}, {p.output(to, {523})}, [=](auto&, const Terms& in) {
              return Terms{cast(in[0], sdk::compute_type(to))};
            });
          },
          [=](const TenonDeviceInfo& info) { return (info.types & needed) == needed; });
    }
    const TenonType wide = sdk::compute_type(from);
    if (wide != from) {
      catalog.problem(in_base(from) ? Profile::Base : Profile::Optional,
                      text("map/narrow/", type_name(from)), [=](Problem& p) {
                        p.map({p.input(wide, {200}, listed(edge_values(wide)))},
                              {p.output(wide, {200})},
                              [=](auto&, const Terms& in) { return Terms{narrow(in[0], from)}; });
                      });
    }
  }
}

void mix(Problem& p, TenonType type, const Shape& shape, View first, View result) {
  p.map({p.input(type, shape, uniform(), first), p.input(kF32, shape)},
        {p.output(type, shape, result)},
        [](auto&, const Terms& in) { return Terms{in[0] * in[1] + in[0] * 0.25}; });
}

void add_shape_cases(Catalog& catalog) {
  const std::vector<Shape> shapes{
      {},     {0},    {3, 0, 2}, {1},      {2},       {3},        {7},
      {31},   {32},   {33},      {255},    {256},     {257},      {1023},
      {1025}, {4099}, {300007},  {17, 19}, {1, 1, 5}, {70001, 1}, {2, 3, 2, 1, 3, 2, 2, 3}};
  for (const Shape& shape : shapes) {
    catalog.problem(Profile::Base, text("map/shape/", name_of(shape)),
                    [=](Problem& p) { mix(p, kF32, shape, View::Dense, View::Dense); });
  }
  for (const TenonType type : {kF32, kF16}) {
    for (const Shape& shape : {Shape{3, 5, 37}, Shape{66, 128}}) {
      const std::string name = text("map/view/", type_name(type), "/", name_of(shape));
      for (const View view : kInputViews) {
        catalog.problem(Profile::Base, text(name, "/input_", name_of(view)),
                        [=](Problem& p) { mix(p, type, shape, view, View::Dense); });
      }
      for (const View view : kOutputViews) {
        catalog.problem(Profile::Base, text(name, "/output_", name_of(view)),
                        [=](Problem& p) { mix(p, type, shape, View::Dense, view); });
      }
    }
  }
}

}  // namespace

void add_map_cases(Catalog& catalog) {
  add_instruction_cases(catalog);
  add_type_cases(catalog);
  add_shape_cases(catalog);
  catalog.problem(Profile::Base, "map/coordinates_and_symbols", [](Problem& p) {
    const sdk::Dim rows = p.symbol({0, 300, 1}, {5, 0, 300, 1});
    const sdk::Dim columns = p.symbol({2, 64, 2}, {6, 2, 64, 34});
    p.map({}, {p.output(kI64, {rows, 3, columns})}, [](sdk::ExpressionBuilder& b, const Terms&) {
      return Terms{b.coordinate(0) * 1e9 + b.coordinate(1) * 1e6 + b.coordinate(2) * 1e3 +
                   b.symbol(1)};
    });
  });
  catalog.problem(Profile::Base, "map/column_and_scalar_inputs", [](Problem& p) {
    const Shape shape{45, 70};
    const int32_t column = p.input(kF32, shape);
    const int32_t scalar = p.input(kF32, shape);
    p[column].strides = {1, 0};
    p[scalar].strides = {0, 0};
    p.map({column, scalar, p.input(kBf16, shape, uniform(), View::Repeated)},
          {p.output(kF32, shape)},
          [](auto&, const Terms& in) { return Terms{in[0] * in[1] - in[2]}; });
  });
  catalog.problem(Profile::Base, "map/in_place_exchange", [](Problem& p) {
    const Shape shape{64, 129};
    const std::vector<int32_t> inputs{p.input(kF32, shape), p.input(kF32, shape)};
    const std::vector<int32_t> outputs{p.output(kF32, shape), p.output(kF32, shape)};
    p[outputs[0]].alias = inputs[0];
    p[outputs[1]].alias = inputs[1];
    p.map(inputs, outputs, [](auto&, const Terms& in) { return Terms{in[1], in[0]}; });
  });
  catalog.problem(Profile::Base, "map/long_chain", [](Problem& p) {
    p.map({p.input(kF32, {2000})}, {p.output(kF32, {2000})}, [](auto&, const Terms& in) {
      sdk::Term x = in[0];
      for (int i = 0; i < 60; ++i) {
        x = apply(TENON_IR_TANH, x * 0.75 + i * 0.01);
      }
      return Terms{x};
    });
  });
}

}  // namespace tenon::conformance
