// Reductions, norms and softmax, with the MAPs around them.
#include <algorithm>

#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr int kWidestRun = 4;
constexpr int64_t kLeastTunedElements = 1 << 18;

/// Gives every value of the pass as few leading axes as it can, and returns a row's coordinates.
Coordinates row_coordinates(Source& source, const RowPass& pass, bool merges) {
  std::vector<int32_t> values{pass.value};
  if (pass.anchor != nullptr) {
    values.push_back(pass.anchor->outputs[0]);
  }
  for (const Node* map : {pass.before, pass.after}) {
    if (map != nullptr) {
      merges = merges && !map->expression.uses(TENON_IR_COORDINATE);
      values.insert(values.end(), map->inputs.begin(), map->inputs.end());
      values.insert(values.end(), map->outputs.begin(), map->outputs.end());
    }
  }
  if (merges) {
    merge_axes(source.request, values, source.value(pass.value).rank() - 1);
  }
  return split_index(source, "row", "row", leading(source.value(pass.value)));
}

Run run_at(Coordinates row, const std::string& column, int width) {
  row.push_back(column);
  return {std::move(row), width};
}

/// Runs of `widest`, if they divide the row.
int width_of(const Source& source, const RowPass& pass, int widest) {
  return run_width(source.request, source.value(pass.value).size(-1), widest) == widest ? widest
                                                                                        : 1;
}

void define_sizes(Source& source, const RowPass& pass, int width) {
  source.define("WIDTH", width);
  source.index("length", launch_dim(source.value(pass.value).size(-1)));
}

void define_operation(Source& source, const RowPass& pass) {
  source.define("OP_RMS_NORM", TENON_OP_RMS_NORM);
  source.define("OP_LAYER_NORM", TENON_OP_LAYER_NORM);
  source.define("OP_SOFTMAX", TENON_OP_SOFTMAX);
  source.define("ROW_OP", pass.anchor != nullptr ? pass.anchor->op : 0);
  if (pass.anchor != nullptr && pass.anchor->op != TENON_OP_SOFTMAX) {
    source.real("epsilon", pass.anchor->real(TENON_ATTRIBUTE_EPSILON));
  }
}

std::string read_input(Source& source, const RowPass& pass, const Run& run, Held& held) {
  return pass.before != nullptr ? evaluate_map(source, *pass.before, run, held)
                                : held.add(source, pass.value, run, true);
}

std::string for_run(const std::string& statement) {
  return text("TN_UNROLL for (int i = 0; i < WIDTH; ++i) {\n", statement, ";\n}\n");
}

std::string store_all(Source& source, std::initializer_list<const Node*> nodes, const Run& run,
                      const Held& held) {
  std::string code;
  for (const Node* node : nodes) {
    code += node != nullptr ? store_outputs(source, *node, run, held) : "";
  }
  return code;
}

/// Arithmetic on element i of a run, and the statements that load what it reads.
struct Formula {
  std::string value;
  bool gradual = false;
  std::string loads{};

  void apply(std::string_view name, std::string_view sign, std::string_view operand) {
    value = gradual ? text("tn_gradual_", name, "(", value, ", ", operand, ")")
                    : text("(", value, " ", sign, " ", operand, ")");
  }

  void apply_weight_and_bias(Source& source, const Node& norm, int width) {
    const auto loaded = [&](size_t input, const std::string& array) {
      loads += text(declare(TENON_TYPE_F32, array, width),
                    load(source, norm.inputs[input], {{"column"}, width}, array));
      return array + "[i]";
    };
    if (norm.input(1) != kNone) {
      apply("multiply", "*", loaded(1, "weight"));
    }
    if (norm.input(2) != kNone) {
      apply("add", "+", loaded(2, "bias"));
    }
  }
};

std::string normalize_code(Source& source, const RowPass& pass, const Run& run, Held& held) {
  const Node& anchor = *pass.anchor;
  Formula result{held.arrays.at(pass.value) + "[i]",
                 anchor.op != TENON_OP_SOFTMAX && emulates_subnormals(source.plan)};
  result.apply("subtract", "-", "shift");
  if (anchor.op == TENON_OP_SOFTMAX) {
    result.value = "exp" + result.value;
  }
  result.apply("multiply", "*", "scale");
  result.apply_weight_and_bias(source, anchor, run.width);
  const std::string declared = held.add(source, anchor.outputs[0], run, false);
  return result.loads + declared +
         for_run(text(held.arrays.at(anchor.outputs[0]), "[i] = ", result.value));
}

void define_pass(Source& source, const RowPass& pass, const Run& run) {
  const TenonOp op = pass.anchor != nullptr ? pass.anchor->op : 0;
  define_sizes(source, pass, run.width);
  define_operation(source, pass);
  source.define("EMULATES_SUBNORMALS", emulates_subnormals(source.plan) ? 1 : 0);
  Held held;
  const auto give = [&](int32_t value) {
    return for_run(text("values[i] = ", held.arrays.at(value), "[i]"));
  };
  std::string code = read_input(source, pass, run, held);
  source.function("void", "load_run", "tn_index row, tn_index column, TN_INOUT float values[WIDTH]",
                  code + give(pass.value));
  code += op != 0 ? normalize_code(source, pass, run, held) : "";
  code += pass.after != nullptr ? evaluate_map(source, *pass.after, run, held) : "";
  source.function(
      "void", "finish_run",
      "tn_index row, tn_index column, float shift, float scale, bool stores, "
      "TN_INOUT float values[WIDTH]",
      text(code, give(op != 0 ? pass.anchor->outputs[0] : pass.value), "if (stores) {\n",
           store_all(source, {pass.before, pass.anchor, pass.after}, run, held), "}"));
}

void add_rows(Plan& plan, const RowPass& pass, int64_t lanes) {
  const bool reduces = pass.anchor->op == TENON_OP_REDUCE;
  const int64_t units = std::max(lanes, plan.target.cube_size(128));
  Source source(plan, reduces ? "reduce" : "normalize", units);
  source.define("LANES", lanes);
  const LaunchInteger rows = launch_count(leading(plan.value(pass.value)));
  source.index("rows", rows);
  const int width = width_of(source, pass, kWidestRun);
  if (reduces) {
    define_reduction(source, pass, width);
  } else {
    define_pass(source, pass, run_at(row_coordinates(source, pass, true), "column", width));
  }
  source.finish(divided_up(rows, units / lanes));
}

}  // namespace

bool RowPass::stores(const Plan& plan) const {
  const auto is_stored = [&](int32_t output) { return !plan.value(output).internal(); };
  return (before != nullptr && std::ranges::any_of(before->outputs, is_stored)) ||
         (anchor != nullptr && std::ranges::any_of(anchor->outputs, is_stored));
}

int define_row_pass(Source& source, const RowPass& pass, int widest) {
  const int width = width_of(source, pass, widest);
  define_pass(source, pass, run_at(row_coordinates(source, pass, false), "column", width));
  return width;
}

void define_row_steps(Source& source, const RowPass& pass, int width) {
  define_sizes(source, pass, width);
  define_operation(source, pass);
  source.real("epsilon", 0);
  const Run run = run_in_row(source, pass.value, "row", "column", width);
  const std::string_view place = "tn_index row, tn_index column, ";

  Held read{.arrays = {{pass.value, "values"}}};
  std::string code = pass.before != nullptr ? evaluate_map(source, *pass.before, run, read)
                                            : load(source, pass.value, run, "values");
  source.function("void", "read_run", text(place, "bool stores, TN_INOUT float values[WIDTH]"),
                  text(code, "if (stores) {\n", store_all(source, {pass.before}, run, read), "}"));

  Formula affine{"values[i]"};
  Held written;
  if (pass.anchor != nullptr) {
    affine.apply_weight_and_bias(source, *pass.anchor, width);
    written.arrays[pass.anchor->outputs[0]] = "values";
  }
  source.function("void", "apply_affine", "tn_index column, TN_INOUT float values[WIDTH]",
                  affine.loads + for_run("values[i] = " + affine.value));
  code = pass.after != nullptr ? evaluate_map(source, *pass.after, run, written) : "";
  source.function("void", "write_run", text(place, "float values[WIDTH]"),
                  code + store_all(source, {pass.anchor, pass.after}, run, written));
}

void define_terms(Source& source, const Node& node) {
  const TenonType term = compute_type(source.value(node.inputs[0]).type);
  const int64_t kind = node.integer(TENON_ATTRIBUTE_REDUCTION);
  source.define("REDUCTION", kind);
  source.define("tn_term", held_type(term));
  source.define("IS_REAL", term == TENON_TYPE_F32 ? 1 : 0);
  source.define("HIGHEST", term == TENON_TYPE_F32 ? "tn_from_bits(0x7f800000u)"
                           : term == TENON_TYPE_I32
                               ? "2147483647"
                               : "TN_CAST(tn_long, ~TN_CAST(tn_ulong, 0) >> 1u)");
  source.define("LOWEST", term == TENON_TYPE_F32 ? "(-HIGHEST)" : "(~HIGHEST)");
}

void define_reduction(Source& source, const RowPass& pass, int width) {
  define_sizes(source, pass, width);
  const Coordinates row = row_coordinates(source, pass, true);
  const int64_t kind = pass.anchor->integer(TENON_ATTRIBUTE_REDUCTION);
  define_terms(source, *pass.anchor);

  Held terms;
  const Run run = run_at(row, "column", width);
  std::string code = read_input(source, pass, run, terms);
  code += for_run(text("values[i] = ", terms.arrays.at(pass.value), "[i]"));
  source.function("void", "take_run",
                  "tn_index row, tn_index column, TN_INOUT tn_term values[WIDTH]",
                  code + store_all(source, {pass.before}, run, terms));

  Held results;
  const Run last = run_at(row, "0", 1);
  const int32_t output = pass.anchor->outputs[0];
  code = results.add(source, output, last, false);
  code += text(results.arrays.at(output), "[0] = TN_CAST(", held_type(source.value(output).type),
               ", result);\n");
  code += pass.after != nullptr ? evaluate_map(source, *pass.after, last, results) : "";
  source.function(
      "void", "finish_row",
      text("tn_index row, ", kind >= TENON_REDUCE_ARG_MAXIMUM ? "tn_index" : "tn_term", " result"),
      code + store_all(source, {pass.anchor, pass.after}, last, results));
}

void check_early_stores(const Plan& plan, const RowForm& form) {
  if (form.before != nullptr && form.after != nullptr) {
    for (const int32_t output : form.before->outputs) {
      if (std::ranges::count(form.after->inputs, plan.value(output).alias) > 0) {
        decline("value ", output, " may overwrite what is read after ", op_name(form.anchor->op));
      }
    }
  }
}

Strategies lane_group_strategies(const Plan& plan, const RowForm& form) {
  const RowPass pass = RowPass::of(form);
  const bool reduces = form.anchor->op == TENON_OP_REDUCE;
  if (reduces) {
    check_early_stores(plan, form);
  }
  const std::vector<Dim>& shape = plan.value(pass.value).shape;
  const int64_t length = plan.request.largest(shape.back());
  const int64_t elements = plan.largest_count(shape);
  // A short row keeps few units busy. Many rows fill the device without large lane groups.
  const int64_t usual = length <= 64 || (length <= 256 && elements >= 16384 * length) ? 8
                        : length <= 1024 && elements >= 256 * length                  ? 32
                        : length < 32768                                              ? 256
                                                                                      : 1024;
  Candidate candidate{reduces ? "reduce" : "normalize",
                      {axis_of("lanes", {8, 32, 64, 128, 256, 512, 1024}, usual,
                               plan.target.cube_size(std::max<int64_t>(usual, length / 4)))}};
  // Where short rows lie side by side, as in a sum over experts, so do the loads of single units.
  const Value& rows = plan.value(pass.value);
  if (reduces && pass.before == nullptr && length <= 64 && rows.rank() > 1 &&
      rows.stride(-2) == Dim(1) && plan.request.largest(rows.size(-2)) >= 32) {
    candidate.axes = {axis_of("lanes", {1}, 1)};
  }
  if (elements < kLeastTunedElements) {
    fix_schedule(candidate);
  }
  return {{candidate, [pass](Plan& planned, const Schedule& schedule) {
             add_rows(planned, pass, schedule[0]);
           }}};
}

}  // namespace tenon::sdk::gpu
