// The ops that compute each element by itself: MAP, GATHER, SCATTER, DEQUANTIZE and ROPE.
#include <algorithm>

#include "plan/access.hpp"

namespace tenon::cuda {
namespace {

/// Kernels are compiled for so many, and launched with any number up to it.
constexpr int kMostThreads = 512;

Axis thread_axis() { return {"threads", {128, 256, kMostThreads}, 256}; }

/// The value whose elements the threads share.
int32_t walked_value(const Node& node) {
  return node.op == TENON_OP_SCATTER ? node.inputs[0] : node.outputs[0];
}

std::vector<int32_t> values_of(const Node& node) {
  std::vector<int32_t> values = node.outputs;
  values.insert(values.end(), node.inputs.begin(), node.inputs.end());
  return values;
}

/// As wide as one access to the narrowest value that matters allows.
int width_for(const Plan& plan, const Node& node) {
  const Value& walked = plan.value(walked_value(node));
  const bool indexed = node.op == TENON_OP_GATHER || node.op == TENON_OP_SCATTER;
  if (walked.rank() < (indexed ? 2 : 1)) {
    return 1;
  }
  const bool narrow = std::ranges::all_of(
      node.outputs, [&](int32_t output) { return type_bytes(plan.value(output).type) <= 2; });
  const int width = run_width(plan.request, walked.size(-1), narrow ? 8 : 4);
  return width >= 4 ? width : 1;
}

/// Rows that keep a small float type move as bits: widening would not keep every NaN and infinity.
void move_as_bits(Plan& plan, const Node& node) {
  Value& from = plan.request.values[node.inputs[0]];
  Value& to = plan.request.values[node.outputs[0]];
  if (from.type == to.type && compute_type(to.type) == TENON_TYPE_F32 && type_bytes(to.type) < 4) {
    from.type = to.type = type_bytes(to.type) == 2 ? TENON_TYPE_I16 : TENON_TYPE_U8;
  }
}

std::string indexed_code(Source& source, const Node& node, const Run& run) {
  const bool gathers = node.op == TENON_OP_GATHER;
  const int32_t from = node.inputs[0];
  const int32_t to = node.outputs[0];
  Run in_table = run;
  in_table.at[0] = "index";
  source.function("long long", "index_of", "long long row",
                  return_element(source, node.inputs[1], {"row"}));
  const Dim rows = source.plan.value(gathers ? from : to).size(0);
  return text(compute_name(source.plan.value(from).type), " values[kWidth] = {};\n",
              "const long long index = index_of(a, ", run.at[0], ");\nif (index >= 0 && index < ",
              source.argument("table_rows", launch_dim(rows)), ") {\n",
              load(source, from, gathers ? in_table : run, "values"),
              gathers ? "" : store(source, to, in_table, "values"), "}\n",
              gathers ? store(source, to, run, "values") : "");
}

std::string run_code(Source& source, const Node& node, const Run& run) {
  if (node.op == TENON_OP_MAP) {
    Arrays arrays;
    const std::string code = evaluate_map(source, node, run, arrays);
    return code + store_outputs(source, node, run, arrays);
  }
  if (node.op == TENON_OP_DEQUANTIZE) {
    return text("float values[kWidth];\n", load(source, node.inputs[0], run, "values"),
                store(source, node.outputs[0], run, "values"));
  }
  return indexed_code(source, node, run);
}

void add_elements(Plan& plan, const Node& node, int threads) {
  const std::vector<Value> original = plan.request.values;
  const Value& walked = plan.value(walked_value(node));
  if (node.op == TENON_OP_MAP && !node.expression.uses(TENON_IR_COORDINATE)) {
    merge_axes(plan, values_of(node), walked.rank());
  } else if (node.op == TENON_OP_GATHER || node.op == TENON_OP_SCATTER) {
    move_as_bits(plan, node);
  }
  const int width = width_for(plan, node);
  Source source(plan, "elements", kMostThreads);
  source.constant("kWidth", width);
  source.argument("count", launch_count(walked.shape));
  const Run run{split_index(source, "element", "first", walked.shape), width};
  source.function("void", "compute_run", "long long first", run_code(source, node, run));
  source.finish(divided_up(launch_count(walked.shape), int64_t{threads} * width)).threads = threads;
  plan.request.values = original;
}

void add_rope(Plan& plan, const Node& node, int threads) {
  const Value& x = plan.value(node.inputs[0]);
  const int64_t head_size = node.integer(TENON_ATTRIBUTE_HEAD_SIZE);
  const int64_t pairs = plan.value(node.inputs[2]).size(0).factor;
  const LaunchInteger heads = divided_up(launch_dim(x.size(1)), head_size);
  const LaunchInteger count = [=, rows = x.size(0)](const Frame& frame) {
    return rows.at(frame.symbols) * heads(frame) * (head_size - pairs);
  };
  Source source(plan, "rope", kMostThreads);
  source.include("rotation.cu");
  source.alias("Index", index_type(plan, x.shape));
  source.argument("count", count);
  source.argument("heads", heads);
  source.argument("head_size", launch_constant(head_size));
  source.argument("pairs", launch_constant(pairs));
  source.integer("interleaved",
                 launch_constant(node.integer(TENON_ATTRIBUTE_INTERLEAVED) != 0 ? 1 : 0));
  source.function("float", "load_x", "long long row, long long column",
                  return_element(source, node.inputs[0], {"row", "column"}));
  source.function("void", "store_y", "long long row, long long column, float value",
                  "const float values[1] = {value};\n" +
                      store(source, node.outputs[0], {{"row", "column"}}, "values"));
  source.function("long long", "position", "long long row",
                  return_element(source, node.inputs[1], {"row"}));
  source.function("float", "frequency", "long long pair",
                  return_element(source, node.inputs[2], {"pair"}));
  source.finish(divided_up(count, threads)).threads = threads;
}

}  // namespace

Strategies element_strategies(const Plan& /*plan*/, const Node& node) {
  return {{{"elements", {thread_axis()}}, [&node](Plan& plan, const Schedule& schedule) {
             add_elements(plan, node, static_cast<int>(schedule[0]));
           }}};
}

Strategies rope_strategies(const Plan& /*plan*/, const Node& node) {
  return {{{"rope", {thread_axis()}}, [&node](Plan& plan, const Schedule& schedule) {
             add_rope(plan, node, static_cast<int>(schedule[0]));
           }}};
}

}  // namespace tenon::cuda
