// Reductions, norms and softmax, with the MAPs around them.
#include <algorithm>

#include "subnormals.hpp"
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
  const std::vector<Dim>& shape = source.value(pass.value).shape;
  if (merges) {
    merge_axes(source, values, static_cast<int>(shape.size()) - 1);
  }
  return split_index(source, "row", "row", std::span(shape).first(shape.size() - 1));
}

Run run_at(Coordinates row, const std::string& column, int width) {
  row.push_back(column);
  return {std::move(row), width};
}

int define_width(Source& source, const RowPass& pass, int widest) {
  const Dim length = source.value(pass.value).size(-1);
  const int width = run_width(source.request, length, widest) == widest ? widest : 1;
  source.define("WIDTH", width);
  source.index("length", launch_dim(length));
  return width;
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

std::string normalize_code(Source& source, const RowPass& pass, const Run& run, Held& held) {
  const Node& anchor = *pass.anchor;
  std::string code;
  const bool gradual = anchor.op != TENON_OP_SOFTMAX && emulates_subnormals(source.plan);
  std::string result = held.arrays.at(pass.value) + "[i]";
  const auto apply = [&](std::string_view name, std::string_view sign, const std::string& operand) {
    result = gradual ? text("tn_gradual_", name, "(", result, ", ", operand, ")")
                     : text("(", result, " ", sign, " ", operand, ")");
  };
  apply("subtract", "-", "shift");
  if (anchor.op == TENON_OP_SOFTMAX) {
    result = "exp" + result;
  }
  apply("multiply", "*", "scale");
  for (const auto& [number, name] : {std::pair(1, "weight"), {2, "bias"}}) {
    if (anchor.input(number) != kNone) {
      code += text(declare(TENON_TYPE_F32, name, run.width),
                   load(source, anchor.inputs[number], {{"column"}, run.width}, name));
      apply(number == 1 ? "multiply" : "add", number == 1 ? "*" : "+", text(name, "[i]"));
    }
  }
  code += held.add(source, anchor.outputs[0], run, false);
  return code + for_run(text(held.arrays.at(anchor.outputs[0]), "[i] = ", result));
}

void define_pass(Source& source, const RowPass& pass, const Run& run) {
  const TenonOp op = pass.anchor != nullptr ? pass.anchor->op : 0;
  source.define("ROW_OP", op);
  if (op == TENON_OP_RMS_NORM || op == TENON_OP_LAYER_NORM) {
    source.real("epsilon", pass.anchor->real(TENON_ATTRIBUTE_EPSILON));
  }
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

void define_reduction(Source& source, const RowPass& pass, const Coordinates& row, int width) {
  const TenonType term = compute_type(source.value(pass.value).type);
  const int64_t kind = pass.anchor->integer(TENON_ATTRIBUTE_REDUCTION);
  source.define("REDUCTION", kind);
  source.define("tn_term", held_type(term));
  source.define("IS_REAL", term == TENON_TYPE_F32 ? 1 : 0);
  source.define("HIGHEST", term == TENON_TYPE_F32 ? "tn_from_bits(0x7f800000u)"
                           : term == TENON_TYPE_I32
                               ? "2147483647"
                               : "TN_CAST(tn_long, ~TN_CAST(tn_ulong, 0) >> 1u)");
  source.define("LOWEST", term == TENON_TYPE_F32 ? "(-HIGHEST)" : "(~HIGHEST)");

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

void add_rows(Plan& plan, const RowPass& pass, int64_t lanes) {
  const bool reduces = pass.anchor->op == TENON_OP_REDUCE;
  const int64_t units = std::max(lanes, plan.target.cube_size(128));
  Source source(plan, reduces ? "reduce" : "normalize", units);
  source.define("LANES", lanes);
  const std::vector<Dim>& shape = plan.value(pass.value).shape;
  const LaunchInteger rows = launch_count(std::span(shape).first(shape.size() - 1));
  source.index("rows", rows);
  const int width = define_width(source, pass, kWidestRun);
  const Coordinates row = row_coordinates(source, pass, true);
  if (reduces) {
    define_reduction(source, pass, row, width);
  } else {
    define_pass(source, pass, run_at(row, "column", width));
  }
  source.finish(divided_up(rows, units / lanes));
}

}  // namespace

int define_row_pass(Source& source, const RowPass& pass, int widest) {
  const int width = define_width(source, pass, widest);
  define_pass(source, pass, run_at(row_coordinates(source, pass, false), "column", width));
  return width;
}

Strategies row_strategies(const Plan& plan, const RowForm& form) {
  const RowPass pass{form.before, form.anchor->inputs[0], form.anchor, form.after};
  const bool reduces = form.anchor->op == TENON_OP_REDUCE;
  if (reduces && form.before != nullptr && form.after != nullptr) {
    for (const int32_t output : form.before->outputs) {
      if (std::ranges::count(form.after->inputs, plan.value(output).alias) > 0) {
        decline("value ", output, " may overwrite what is read after the reduction");
      }
    }
  }
  const std::vector<Dim>& shape = plan.value(pass.value).shape;
  const int64_t length = plan.request.largest(shape.back());
  const int64_t elements = plan.largest_count(shape);
  // A short row keeps few units busy. Many rows fill the device without large lane groups.
  const int64_t usual = length <= 64                                 ? 8
                        : length <= 1024 && elements >= 256 * length ? 32
                        : length < 32768                             ? 256
                                                                     : 1024;
  Candidate candidate{reduces ? "reduce" : "normalize",
                      {axis_of("lanes", {8, 32, 64, 128, 256, 512, 1024}, usual,
                               plan.target.cube_size(std::max<int64_t>(usual, length / 4)))}};
  if (elements < kLeastTunedElements) {
    fix_schedule(candidate);
  }
  return {{candidate, [pass](Plan& planned, const Schedule& schedule) {
             add_rows(planned, pass, schedule[0]);
           }}};
}

}  // namespace tenon::sdk::gpu
