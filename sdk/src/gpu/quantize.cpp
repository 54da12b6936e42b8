// QUANTIZE, by the rule of abi/scheme.h.
#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr int64_t kQuantizeUnits = 256;
constexpr int64_t kPeakCubes = 256;
constexpr int64_t kLeastTunedValues = 1 << 18;

/// A writable scheme's rule, and where its bytes lie.
struct Coding : QuantizeRule {
  explicit Coding(const Scheme& scheme)
      : QuantizeRule(of(scheme)),
        inside(scheme.format != TENON_FORMAT_SCALED),
        planar(scheme.format == TENON_FORMAT_Q4_0) {}

  std::string ideal_scale(TenonType type) const {
    return text("ideal_scale(peak, ", full_range && type != TENON_TYPE_E8M0 ? "true" : "false",
                ")");
  }

  bool inside;  // the scale leads its block
  bool planar;  // Q4_0's order and bias of codes
};

/// The largest finite value of a type, as source text.
std::string largest_of(TenonType type) {
  return text("tn_from_bits(", Scalar::of(largest_value(type)).bits, "u)");
}

void define_rule(Source& source, const Coding& coding) {
  source.define("TOP", largest_of(coding.value_type));
  source.define("BOTTOM", coding.full_range ? "(-TOP - 1.0f)" : "(-TOP)");
  source.define("CODE_BITS", type_info(coding.value_type).bits);
  if (compute_type(coding.value_type) == TENON_TYPE_F32) {
    source.define("ENCODE_CODE", text("tn_encode_", type_name(coding.value_type)));
  }
  source.append_file("quantize_rule");
}

/// Statements that make `scale` the value that a type stores for `ideal`.
std::string rounded_scale(TenonType type, const std::string& ideal) {
  return text("float scale = tn_decode_", type_name(type), "(tn_encode_", type_name(type),
              "(saturated(", ideal, ", -", largest_of(type), ", ", largest_of(type), ")));\n",
              "scale = magnitude_bits(scale) == 0u ? 0.0f : scale;\n");
}

/// Adds a dispatch that finds the peaks of a value's parts. `storing` gives the body of store_peak.
void add_peak(Plan& plan, const Coding& coding, int32_t value, int64_t cubes,
              const std::function<std::string(Source&)>& storing) {
  Source source(plan, "peak", plan.target.cube_size(kQuantizeUnits));
  define_rule(source, coding);
  merge_axes(source.request, {value}, source.value(value).rank());
  const std::vector<Dim>& shape = source.value(value).shape;
  source.index("count", launch_count(shape));
  source.index("cubes", launch_constant(cubes));
  source.function("float", "load_element", "tn_index element",
                  return_element(source, value, split_index(source, "element", "element", shape)));
  source.function("void", "store_peak", "tn_index cube, float peak", storing(source));
  source.finish(launch_constant(cubes));
}

void add_tensor_scale(Plan& plan, const Node& node, const Coding& coding) {
  const int32_t peaks = plan.add_scratch_value(TENON_TYPE_F32, {kPeakCubes});
  add_peak(plan, coding, node.inputs[0], kPeakCubes, [&](Source& source) {
    return write_element(TENON_TYPE_F32, address_of(source, peaks, Touch::Write), "cube", "peak");
  });
  const TenonType type = plan.value(node.outputs[0]).scheme->tensor_scale_type;
  std::string ideal =
      coding.scale_type == TENON_TYPE_NONE ? coding.ideal_scale(type) : "ideal_scale(peak, false)";
  if (coding.scale_type == TENON_TYPE_F8_E4M3) {
    ideal = text("divide_exactly(", ideal, ", ", largest_of(coding.scale_type), ")");
  }
  add_peak(plan, coding, peaks, 1, [&](Source& source) {
    return rounded_scale(type, ideal) +
           write_element(type, address_of(source, node.outputs[0], Touch::Write, Part::TensorScale),
                         "0", "scale");
  });
}

std::string step_code(Source& source, int32_t output, const Coding& coding) {
  const std::string outer = text("const float outer = ", tensor_scale_of(source, output), ";\n");
  if (coding.scale_type == TENON_TYPE_NONE) {
    return outer + "return outer;";
  }
  const std::string ideal = text("magnitude_bits(outer) == 0u ? 0.0f : divide_exactly(",
                                 coding.ideal_scale(coding.scale_type), ", outer)");
  const std::string storing =
      coding.inside
          ? write_element(coding.scale_type, "block_address(TN_ARGUMENTS block)", "0", "scale")
          : write_element(coding.scale_type, address_of(source, output, Touch::Write, Part::Scales),
                          "stored_block(TN_ARGUMENTS block)", "scale");
  return text(outer, rounded_scale(coding.scale_type, ideal), "if (stores) {\n", storing,
              "}\nreturn outer * scale;");
}

std::string codes_code(const Coding& coding) {
  const int bits = type_info(coding.value_type).bits;
  std::string code = "tn_uint codes = 0u;\n";
  for (int i = 0; i < 8 / bits; ++i) {
    code += text("codes |= code_of(block_value(TN_ARGUMENTS block, ",
                 coding.planar ? text("byte + ", i * 16) : text("byte * ", 8 / bits, " + ", i),
                 "), step_size) << ", i * bits, "u;\n");
  }
  return text(code, "tn_store_bits8(block_address(TN_ARGUMENTS block) + TN_CAST(tn_long, byte + ",
              coding.inside ? 2 : 0, "), codes", coding.planar ? " ^ 0x88u" : "", ");");
}

void add_quantize(Plan& plan, const Node& node, int64_t lanes) {
  const int32_t input = node.inputs[0];
  const int32_t output = node.outputs[0];
  const Scheme scheme = *plan.value(output).scheme;
  const Coding coding(scheme);
  if (scheme.tensor_scale_type != TENON_TYPE_NONE) {
    add_tensor_scale(plan, node, coding);
  }
  const int64_t units = plan.target.cube_size(kQuantizeUnits);
  Source source(plan, "quantize", units);
  source.define("LANES", lanes);
  source.define("HAS_BLOCK_SCALES", coding.scale_type != TENON_TYPE_NONE ? 1 : 0);
  define_rule(source, coding);
  merge_axes(source.request, {input, output}, source.value(input).rank() - 1);
  const std::vector<Dim>& shape = source.value(input).shape;
  const LaunchInteger row_blocks = divided_up(launch_dim(shape.back()), scheme.block);
  const LaunchInteger blocks = times(launch_count(leading(source.value(input))), row_blocks);
  source.index("blocks", blocks);
  source.index("row_blocks", row_blocks);
  source.index("length", launch_dim(shape.back()));
  source.index("block_size", launch_constant(scheme.block));
  source.index("block_bytes", launch_constant(scheme.block_bytes));
  source.index("code_bytes", launch_constant(scheme.block_bytes - (coding.inside ? 2 : 0)));

  Coordinates at =
      split_index(source, "row", "tn_quotient(block, a.row_blocks)", leading(source.value(input)));
  source.function("tn_index", "stored_block", "tn_index block",
                  text("return tn_quotient(", offset_of(source, output, at),
                       ", a.block_size) + tn_modulo(block, a.row_blocks);"));
  source.function("tn_address", "block_address", "tn_index block",
                  text("return ", address_of(source, output, Touch::Write),
                       " + TN_CAST(tn_long, stored_block(TN_ARGUMENTS block)) * a.block_bytes;"));
  at.emplace_back("column");
  source.function("float", "block_value", "tn_index block, tn_index j",
                  "const tn_index column = tn_modulo(block, a.row_blocks) * a.block_size + j;\n"
                  "if (j >= a.block_size || column >= a.length) {\nreturn 0.0f;\n}\n" +
                      return_element(source, input, at));
  source.function("float", "block_step", "tn_index block, float peak, bool stores",
                  step_code(source, output, coding));
  source.function("void", "store_codes", "tn_index block, tn_index byte, float step_size",
                  codes_code(coding));
  source.finish(divided_up(blocks, units / lanes));
}

}  // namespace

Strategies quantize_strategies(const Plan& plan, const Node& node) {
  const Value& output = plan.value(node.outputs[0]);
  const int64_t block = output.scheme->block;
  Candidate candidate{"quantize",
                      {axis_of("lanes", {1, 2, 4, 8, 16, 32, 64, 128, 256}, block <= 128 ? 8 : 64,
                               std::min(block, plan.target.cube_size(kQuantizeUnits)))}};
  if (plan.largest_count(output.shape) < kLeastTunedValues) {
    fix_schedule(candidate);
  }
  return {{candidate, [&node](Plan& planned, const Schedule& schedule) {
             add_quantize(planned, node, schedule[0]);
           }}};
}

}  // namespace tenon::sdk::gpu
