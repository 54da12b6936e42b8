// Reductions, norms and softmax, with the MAPs around them.
#include "plan/rows.hpp"

#include <algorithm>

namespace tenon::cuda {
namespace {

constexpr int kMostHeldValues = 32;
constexpr int kLeastThreads = 128;
constexpr int kMostLanes = 1024;

std::span<const Dim> row_shape(const Value& value) {
  return std::span(value.shape).first(value.rank() - 1);
}

/// Returns the number of CTAs.
LaunchInteger add_tiling(Source& source, const Value& x, const RowTiling& tiling) {
  source.constant("kWidth", tiling.width);
  source.constant("kLanes", tiling.lanes);
  source.argument("rows", launch_count(row_shape(x)));
  source.argument("length", launch_dim(x.size(-1)));
  return divided_up(launch_count(row_shape(x)), tiling.threads() / tiling.lanes);
}

void add_row_store(Source& source, const RowForm& form, int width) {
  const int32_t result = form.anchor->outputs[0];
  const Value& y = source.plan.value(result);
  const Run run = run_in_row(source, y, "row", "column", width);
  Arrays arrays{{result, "values"}};
  std::string code = form.after != nullptr ? evaluate_map(source, *form.after, run, arrays) : "";
  code += store(source, result, run, "values");
  code += form.after != nullptr ? store_outputs(source, *form.after, run, arrays) : "";
  source.function("void", "store_row",
                  text("long long row, long long column, const ", compute_name(y.type),
                       " (&values)[", width, "]"),
                  code);
}

void add_normalize(Plan& plan, const RowForm& form, const RowTiling& tiling) {
  Source source(plan, "normalize", tiling.threads());
  const LaunchInteger ctas =
      add_row_class(source, {form.before, form.anchor->inputs[0], form.anchor}, tiling);
  add_row_store(source, form, tiling.width);
  source.finish(ctas);
}

/// How many CTAs share each row, when there are too few rows to fill the device.
int64_t parts_of_row(const Plan& plan, const Value& x, const RowTiling& tiling) {
  const int64_t rows = std::max<int64_t>(plan.largest_count(row_shape(x)), 1);
  const int64_t worthwhile =
      plan.request.largest(x.size(-1)) / (int64_t{2} * tiling.lanes * tiling.width);
  const int64_t parts = std::min<int64_t>(worthwhile, 2 * plan.target.multiprocessors / rows);
  return tiling.lanes >= kLeastThreads && parts >= 8 ? std::min<int64_t>(parts, tiling.lanes) : 1;
}

void add_reduce(Plan& plan, const RowForm& form, RowTiling tiling) {
  constexpr int64_t kStateBytes = 16;
  const int32_t input = form.anchor->inputs[0];
  const Value& x = plan.value(input);
  tiling.lanes = std::min(tiling.lanes, 256);
  const int64_t parts = parts_of_row(plan, x, tiling);
  const int64_t split_rows = parts > 1 ? plan.largest_count(row_shape(x)) : 0;

  Source source(plan, "reduce", tiling.threads());
  const LaunchInteger ctas = add_tiling(source, x, tiling);
  source.append("enum { kSum = 1, kProduct, kMaximum, kMinimum, kArgMaximum, kArgMinimum };\n");
  source.constant("kReduction", form.anchor->integer(TENON_ATTRIBUTE_REDUCTION));
  source.flag("kSplit", parts > 1);
  source.alias("Number", compute_name(x.type));
  source.alias("Wrapping", text(is_float(x.type) ? "" : "unsigned ", compute_name(x.type)));
  source.alias("Result", compute_name(plan.value(form.anchor->outputs[0]).type));
  source.integer("parts", launch_constant(parts));
  source.argument("states", plan.reserve_scratch(split_rows * parts * kStateBytes));
  source.argument("counters", plan.reserve_persistent(split_rows * int64_t{sizeof(uint32_t)}));
  add_row_loader(source, {form.before, input}, tiling.width);
  add_row_store(source, form, 1);
  source.finish([=](const Frame& frame) { return ctas(frame) * parts; });
}

}  // namespace

RowTiling RowTiling::choose(const Plan& plan, int32_t value, int64_t runs) {
  const Value& x = plan.value(value);
  const int64_t length = plan.request.largest(x.size(-1));
  const bool narrow = std::ranges::all_of(plan.request.values, [](const Value& each) {
    return each.internal() || each.rank() < 2 || type_bytes(each.type) <= 2;
  });
  RowTiling tiling;
  tiling.width = run_width(plan.request, x.size(-1), narrow ? 8 : 4);
  tiling.width = tiling.width >= 4 ? tiling.width : 1;
  const int64_t total = divide_up(length, tiling.width);
  // Where rows lie side by side in memory, a thread for each makes the accesses coalesce.
  const bool across = !x.internal() && x.rank() > 1 && x.stride(-2) == Dim(1) &&
                      x.stride(-1) != Dim(1) && plan.largest_count(row_shape(x)) >= 1024;
  if (!across && length > 4) {
    const auto wanted = static_cast<int64_t>(std::bit_ceil<uint64_t>(divide_up(total, runs)));
    tiling.lanes = wanted <= 64 ? 32 : static_cast<int>(std::min<int64_t>(wanted, kMostLanes));
  }
  const auto held = static_cast<int64_t>(std::bit_ceil<uint64_t>(divide_up(total, tiling.lanes)));
  tiling.held = held <= 8 && held * tiling.width <= kMostHeldValues ? static_cast<int>(held) : 0;
  return tiling;
}

int RowTiling::threads() const { return std::max(lanes, kLeastThreads); }

void add_row_loader(Source& source, const RowSource& rows, int width) {
  const Value& x = source.plan.value(rows.value);
  const Run run = run_in_row(source, x, "row", "column", width);
  std::string code;
  if (rows.before != nullptr) {
    Arrays arrays{{rows.value, "values"}};
    code = evaluate_map(source, *rows.before, run, arrays);
    code += text("if (stores) {\n", store_outputs(source, *rows.before, run, arrays), "}");
  } else {
    code = load(source, rows.value, run, "values");
  }
  source.function("void", "load_row",
                  text("long long row, long long column, ", compute_name(x.type), " (&values)[",
                       width, "], bool stores"),
                  code);
}

void add_row_operation(Source& source, const RowSource& rows, int width) {
  const Node* node = rows.operation;
  source.constant("kNoOperation", 0);
  source.constant("kRmsNorm", TENON_OP_RMS_NORM);
  source.constant("kLayerNorm", TENON_OP_LAYER_NORM);
  source.constant("kSoftmax", TENON_OP_SOFTMAX);
  source.constant("kOperation", node != nullptr ? node->op : 0);
  source.real("epsilon", node != nullptr ? node->real(TENON_ATTRIBUTE_EPSILON) : 0);
  std::string code;
  for (const size_t number : {1, 2}) {
    if (node != nullptr && node->input(number) != kNone) {
      code += text("{\n", declare(TENON_TYPE_F32, "terms", width),
                   load(source, node->input(number), {{"column"}, width}, "terms"),
                   "#pragma unroll\nfor (int i = 0; i < ", width, "; ++i) values[i] ",
                   number == 1 ? "*" : "+", "= terms[i];\n}\n");
    }
  }
  source.function("void", "apply_affine", text("long long column, float (&values)[", width, "]"),
                  code);
}

LaunchInteger add_row_class(Source& source, const RowSource& rows, const RowTiling& tiling) {
  source.constant("kHeld", tiling.held);
  source.flag("kFillsThreads", source.plan.value(rows.value).size(-1) ==
                                   Dim(int64_t{tiling.held} * tiling.lanes * tiling.width));
  add_row_loader(source, rows, tiling.width);
  add_row_operation(source, rows, tiling.width);
  source.append(kernel_file("row.cu"));
  return add_tiling(source, source.plan.value(rows.value), tiling);
}

Strategies row_strategies(const Plan& /*plan*/, const RowForm& form) {
  const bool reduces = form.anchor->op == TENON_OP_REDUCE;
  return {{{reduces ? "reduce" : "normalize", {{"runs", {1, 2, 4, 8}, reduces ? 4 : 2}}},
           [form, reduces](Plan& plan, const Schedule& schedule) {
             const RowTiling tiling = RowTiling::choose(plan, form.anchor->inputs[0], schedule[0]);
             if (reduces) {
               add_reduce(plan, form, tiling);
             } else {
               add_normalize(plan, form, tiling);
             }
           }}};
}

}  // namespace tenon::cuda
