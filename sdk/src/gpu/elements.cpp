// The ops in which a unit needs nothing of another: MAP, GATHER, SCATTER, DEQUANTIZE and ROPE.
#include <algorithm>

#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr int64_t kUnits = 256;

std::string map_code(Source& source, const Node& node, const Run& run) {
  Held held;
  const std::string evaluation = evaluate_map(source, node, run, held);
  return evaluation + store_outputs(source, node, run, held);
}

std::string dequantize_code(Source& source, const Node& node, const Run& run) {
  return text(declare(TENON_TYPE_F32, "values", run.width),
              load(source, node.inputs[0], run, "values"),
              store(source, node.outputs[0], run, "values"));
}

std::string table_code(Source& source, const Node& node, const Run& run) {
  const bool gathers = node.op == TENON_OP_GATHER;
  Value& from = source.request.values[node.inputs[0]];
  Value& to = source.request.values[node.outputs[0]];
  // As integers, the small floats keep every NaN and infinity.
  if (from.type == to.type && from.layout == 0 && type_bytes(to.type) < 4 &&
      compute_type(to.type) == TENON_TYPE_F32) {
    from.type = to.type = type_bytes(to.type) == 1 ? TENON_TYPE_U8 : TENON_TYPE_I16;
  }
  Run in_table = run;
  in_table.at[0] = "TN_CAST(tn_index, chosen[0])";
  std::string code =
      text(declare(source.value(node.inputs[1]).type, "chosen", 1),
           load(source, node.inputs[1], {{run.at[0]}}, "chosen"),
           declare(to.type, "values", run.width), "if (chosen[0] >= 0 && chosen[0] < ",
           source.index("table_rows", launch_dim((gathers ? from : to).size(0))), ") {\n",
           load(source, node.inputs[0], gathers ? in_table : run, "values"));
  if (!gathers) {
    return text(code, store(source, node.outputs[0], in_table, "values"), "}");
  }
  code += "} else {\n";
  for (int lane = 0; lane < run.width; ++lane) {
    code += text("values[", lane, "] = TN_CAST(", held_type(to.type), ", 0);\n");
  }
  return text(code, "}\n", store(source, node.outputs[0], run, "values"));
}

void add_elements(Plan& plan, const Node& node) {
  const int64_t units = plan.target.cube_size(kUnits);
  Source source(plan, "elements", units);
  const bool has_table = node.op == TENON_OP_GATHER || node.op == TENON_OP_SCATTER;
  const Value& walked =
      source.value(node.op == TENON_OP_SCATTER ? node.inputs[0] : node.outputs[0]);
  if (node.op == TENON_OP_MAP && !node.expression.uses(TENON_IR_COORDINATE)) {
    std::vector<int32_t> values = node.inputs;
    values.insert(values.end(), node.outputs.begin(), node.outputs.end());
    merge_axes(source.request, values, walked.rank());
  }
  const int widest = type_bytes(source.value(node.outputs[0]).type) < 4 ? 8 : 4;
  int width = 1;
  if (walked.rank() > (has_table ? 1 : 0) && run_width(plan.request, walked.size(-1), 4) == 4) {
    width = run_width(plan.request, walked.size(-1), widest);
  }
  const Run run{split_index(source, "element", text("run * ", width), walked.shape), width};
  const LaunchInteger runs = divided_up(launch_count(walked.shape), width);
  source.index("count", runs);
  const auto code = has_table ? table_code : node.op == TENON_OP_MAP ? map_code : dequantize_code;
  source.function("void", "compute_run", "tn_index run", code(source, node, run));
  source.finish(divided_up(runs, units));
}

void add_rope(Plan& plan, const Node& node) {
  const int64_t units = plan.target.cube_size(kUnits);
  Source source(plan, "rope", units);
  const Value& x = source.value(node.inputs[0]);
  const Rotation rotation(source.request, node);
  const LaunchInteger heads = divided_up(launch_dim(x.size(1)), rotation.head_size);
  const LaunchInteger items = times(times(launch_dim(x.size(0)), heads),
                                    launch_constant(rotation.head_size - rotation.pairs));
  source.index("count", items);
  source.index("heads", heads);
  source.index("head_size", launch_constant(rotation.head_size));
  source.index("pairs", launch_constant(rotation.pairs));
  source.integer("interleaved", launch_constant(rotation.interleaved ? 1 : 0));
  define_angle(source, node, "angle_of");
  source.function("float", "load_x", "tn_index row, tn_index column",
                  return_element(source, node.inputs[0], {"row", "column"}));
  source.function("void", "store_y", "tn_index row, tn_index column, float value",
                  "float one[1];\none[0] = value;\n" +
                      store(source, node.outputs[0], {{"row", "column"}}, "one"));
  source.finish(divided_up(items, units));
}

}  // namespace

void define_angle(Source& source, const Node& rope, const std::string& name) {
  source.include("rotation");
  source.function("float", name, "tn_index row, tn_index pair",
                  text(declare(source.value(rope.inputs[1]).type, "position", 1),
                       load(source, rope.inputs[1], {{"row"}}, "position"), "float frequency[1];\n",
                       load(source, rope.inputs[2], {{"pair"}}, "frequency"),
                       "return TN_CAST(float, position[0]) * frequency[0];"));
}

std::string finish_element(Source& source, const EpilogueForm& form, const Coordinates& at,
                           const std::vector<std::string>& results) {
  Held held;
  std::string code;
  for (size_t i = 0; i < form.anchors.size(); ++i) {
    const int32_t output = form.anchors[i]->outputs[0];
    code += held.add(source, output, {at}, false);
    code += text(held.arrays[output], "[0] = ", results[i], ";\n",
                 store(source, output, {at}, held.arrays[output]));
  }
  if (form.after != nullptr) {
    code += evaluate_map(source, *form.after, {at}, held);
    code += store_outputs(source, *form.after, {at}, held);
  }
  return text("{\n", code, "}\n");
}

Strategies element_strategies(const Plan& /*plan*/, const Node& node) {
  return {{{"elements"}, [&node](Plan& plan, const Schedule&) { add_elements(plan, node); }}};
}

Strategies rope_strategies(const Plan& /*plan*/, const Node& node) {
  return {{{"rope"}, [&node](Plan& plan, const Schedule&) { add_rope(plan, node); }}};
}

}  // namespace tenon::sdk::gpu
