// Ops as they were before opset 11. Most had attributes where they now have inputs. Only
// models of that time use LRN.
#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

/// An attribute as an input, which is left out if the attribute is.
Term as_input(const Call& c, std::string_view name, TenonType type) {
  if (!c.has(name)) {
    return {};
  }
  Numbers numbers;
  for (const int64_t each : c.attribute(name).integers) {
    numbers.push_back({static_cast<long double>(each)});
  }
  for (const float each : c.attribute(name).reals) {
    numbers.push_back({each});
  }
  const Dims shape{std::ssize(numbers)};
  return c.builder.known(type, shape, std::move(numbers));
}

/// Before `opset`, the inputs after the first were the attributes `moved`.
void take_attributes(Op& op, std::string_view attributes, int64_t opset,
                     std::vector<const char*> moved) {
  op.attributes = attributes;
  op.lower = [lower = op.lower, opset, moved = std::move(moved)](const Call& c) {
    if (c.opset >= opset) {
      return lower(c);
    }
    Call later = c;
    later.inputs = {c[0]};
    for (const char* name : moved) {
      const bool is_value = lists("min max value", name);
      const Term input = as_input(c, name, is_value ? TENON_TYPE_F32 : TENON_TYPE_I64);
      later.inputs.push_back(input && is_value ? cast(input, c[0].type) : input);
    }
    return lower(later);
  };
}

Results upsample_op(const Call& c) {
  Call later = c;
  later.opset = kLastOpset;
  const Term scales = c.has("scales") ? as_input(c, "scales", TENON_TYPE_F32) : c[1];
  return later.as("Resize", {c[0], {}, scales},
                  {{"coordinate_transformation_mode", {.words = "asymmetric"}},
                   {"nearest_mode", {.words = "simple"}}});
}

/// Each channel is divided by a power of the mean square of those around it.
Term lrn_op(const Call& c) {
  const int64_t size = c.integer("size");
  require(size >= 1 && size <= 1024, "its size must be from 1 to 1,024");
  const Term squares =
      padded(c[0] * c[0], 1, (size - 1) / 2, size / 2, c.builder.scalar(c[0].type, 0));
  Term sum = slice(squares, 1, 0, c[0].size(1));
  for (int64_t start = 1; start < size; ++start) {
    sum = sum + slice(squares, 1, start, c[0].size(1));
  }
  const Term base = sum * (c.real("alpha", 1e-4F) / static_cast<float>(size)) + c.real("bias", 1);
  return c[0] / map("pow", {base, c.builder.scalar(base.type, c.real("beta", 0.75))});
}

}  // namespace

void add_early_ops(OpTable& ops) {
  take_attributes(ops.at("Slice"), "starts ends axes", 10, {"starts", "ends", "axes"});
  take_attributes(ops.at("TopK"), "axis largest sorted k", 10, {"k"});
  take_attributes(ops.at("Clip"), "min max", 11, {"min", "max"});
  take_attributes(ops.at("Pad"), "mode pads value", 11, {"pads", "value"});
  ops["Scatter"] = {"axis", ops.at("ScatterElements").lower};
  ops["Upsample"] = {"mode scales", upsample_op};
  ops["Resize"].lower = [lower = ops.at("Resize").lower](const Call& c) {
    return c.opset < 11 ? upsample_op(c) : lower(c);
  };
  ops["LRN"] = {"alpha beta bias size", in_f32(lrn_op)};
}

}  // namespace tenon::models::onnx
