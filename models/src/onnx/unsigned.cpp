#include "onnx/unsigned.hpp"

#include "onnx/file.hpp"

namespace tenon::models::onnx {
namespace {

constexpr long double kTopBit = INT64_MIN;

Term retyped(const Term& x, TenonType type) {
  Term other = x.builder->term(x.value());
  other.type = type;
  return other;
}

Term carried(const Term& x) { return retyped(x, carrier_of(x.type)); }

/// Keeps the low bits of a carrier.
Term wrapped_to(const Term& x, TenonType type) {
  return retyped(type == TENON_TYPE_U64 ? x : x & range_of(type).second, type);
}

Term flipped(const Term& bits) {
  return map("xor", {bits, bits.builder->scalar(bits.type, kTopBit)});
}

Term halved(const Term& bits) {
  return map("shift_right", {bits, bits.builder->scalar(bits.type, 1)}) & INT64_MAX;
}

/// Of the bits of two u64. Half of `a` divides as a signed number, which leaves at most one more.
Term long_quotient(const Term& a, const Term& b) {
  const Term most = select(0 <= b, halved(a) / b * 2, 0);
  return select(not_equal(b, 0), most + cast(flipped(b) <= flipped(a - most * b), a.type), 0);
}

}  // namespace

TenonType carrier_of(TenonType type) {
  return !is_wide_unsigned(type)  ? type
         : type == TENON_TYPE_U16 ? TenonType{TENON_TYPE_I32}
                                  : TenonType{TENON_TYPE_I64};
}

TenonType signed_twin(TenonType type) {
  return is_wide_unsigned(type) ? TENON_TYPE_I16 + (type - TENON_TYPE_U16) : type;
}

Value from_signed_bits(TenonType type, const Value& bits) {
  return type == TENON_TYPE_U16 || type == TENON_TYPE_U32
             ? cast(bits, carrier_of(type)) & static_cast<double>(range_of(type).second)
             : bits;
}

Value to_signed_bits(const Term& x) {
  return is_wide_unsigned(x.type) ? cast(x.value(), signed_twin(x.type)) : x.value();
}

Term in_signed_order(const Term& x) {
  return x.type == TENON_TYPE_U64 ? flipped(carried(x)) : is_wide_unsigned(x.type) ? carried(x) : x;
}

Term from_signed_order(const Term& x, TenonType type) {
  return is_wide_unsigned(type) ? retyped(type == TENON_TYPE_U64 ? flipped(x) : x, type) : x;
}

Term map_unsigned(const char* op, const Terms& operands) {
  const TenonType type = operands.back().type;
  const bool orders = lists("less less_equal equal not_equal minimum maximum abs select", op);
  Terms in;
  for (const Term& each : operands) {
    in.push_back(orders ? in_signed_order(each) : carried(each));
  }
  if (orders) {
    const Term result = op == std::string_view("abs") ? in[0] : map(op, in);
    return result.type == TENON_TYPE_BOOL ? result : from_signed_order(result, type);
  }
  if (type == TENON_TYPE_U64 && lists("divide remainder", op)) {
    const Term times = long_quotient(in[0], in[1]);
    return retyped(
        lists("divide", op) ? times : select(not_equal(in[1], 0), in[0] - times * in[1], 0), type);
  }
  if (type == TENON_TYPE_U64 && lists("shift_right", op)) {
    return retyped(select(equal(in[1], 0), in[0], map(op, {halved(in[0]), in[1] - 1})), type);
  }
  return wrapped_to(map(op, in), type);
}

Term cast_unsigned(const Term& x, TenonType type) {
  if (x.type == TENON_TYPE_U64 && is_float(type)) {
    // The lowest bit stays, so that half of a large number rounds as the whole does.
    const Term bits = carried(x);
    const TenonType real = type == TENON_TYPE_F64 ? type : TenonType{TENON_TYPE_F32};
    return cast(select(bits < 0, cast(halved(bits) | (bits & 1), real) * 2, cast(bits, real)),
                type);
  }
  if (is_wide_unsigned(x.type)) {
    return cast(carried(x), type);
  }
  if (type == TENON_TYPE_U64 && is_float(x.type)) {
    const Term real = as_real(x);
    return retyped(select(real < -kTopBit, cast(real, TENON_TYPE_I64),
                          flipped(cast(real + kTopBit, TENON_TYPE_I64))),
                   type);
  }
  return wrapped_to(cast(x, carrier_of(type)), type);
}

}  // namespace tenon::models::onnx
