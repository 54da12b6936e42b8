#include "tenon/sdk/gpu/product.hpp"

#include <algorithm>

namespace tenon::sdk::gpu {
namespace {

constexpr size_t kMostProjections = 8;

bool is_pair(const Projection& projection) { return projection.products.size() == 2; }

Dim columns_of(const Request& request, const Projection& projection) {
  return request.values[Product::weights(projection, 0)].size(-2);
}

LaunchInteger job_count(const Request& request, const Projection& projection) {
  return divided_up(launch_dim(columns_of(request, projection)), is_pair(projection) ? 1 : 2);
}

/// In the order of computing, without the scatter.
std::vector<const Node*> chain_of(const Projection& projection) {
  std::vector<const Node*> chain = projection.products;
  chain.insert(chain.end(), {projection.after, projection.rope});
  std::erase(chain, nullptr);
  return chain;
}

/// Whether `output` may overwrite an input of `reader`, when jobs finish in any order.
bool is_safe_overwrite(const MatmulForm& form, int32_t output, const Node& reader, size_t input) {
  if (&reader == form.before || &reader == form.norm) {
    return true;
  }
  if (reader.op == TENON_OP_MATMUL) {
    return input == 0;
  }
  return std::ranges::any_of(form.projections, [&](const Projection& projection) {
    return &reader == projection.after &&
           std::ranges::any_of(chain_of(projection), [&](const Node* writer) {
             return std::ranges::count(writer->outputs, output) > 0;
           });
  });
}

Coordinates left_row(Source& source, const Product& product) {
  return split_index(source, "row", product.folded ? "row" : "batch * a.rows + row",
                     leading(source.value(product.form.left), 1));
}

/// Statements that run the code of the projection that `projection` names.
std::string by_projection(const Product& product, const std::function<std::string(size_t)>& code) {
  std::string chain;
  for (size_t number = 0; number + 1 < product.form.projections.size(); ++number) {
    chain += text("if (projection == ", number, ") {\n", code(number), "\n} else ");
  }
  return text(chain, "{\n", code(product.form.projections.size() - 1), "\n}");
}

std::string head_jobs(Source& source, size_t number, const Rotation& rotation) {
  return source.index(text("head_jobs", number), launch_constant(rotation.head_size / 2));
}

std::string turned_pairs(Source& source, size_t number, const Rotation& rotation) {
  return source.index(text("pairs", number), launch_constant(rotation.pairs));
}

std::string column_count(Source& source, const Product& product, size_t number) {
  return source.index(text("columns", number),
                      launch_dim(columns_of(source.request, product.form.projections[number])));
}

/// Defines the function that gives the column of a job's side, and returns a call of it.
std::string job_column(Source& source, const Product& product, size_t number,
                       std::string_view side) {
  const Projection& projection = product.form.projections[number];
  const std::string name = text("job_column", number);
  if (source.first_use(name)) {
    std::string code =
        text("tn_index column = ", is_pair(projection) ? "job" : "2 * job + side", ";\n");
    if (projection.rope != nullptr) {
      if (const Rotation rotation(source.request, *projection.rope); !rotation.interleaved) {
        const std::string pairs = turned_pairs(source, number, rotation);
        code += text("const tn_index pair = tn_modulo(job, ", head_jobs(source, number, rotation),
                     ");\nif (pair < ", pairs, ") {\ncolumn = 2 * job - pair + side * ", pairs,
                     ";\n}\n");
      }
    }
    const std::string columns = column_count(source, product, number);
    source.function("tn_index", name, "tn_index job, int side",
                    text(code, "return column < ", columns, " ? column : ", columns, " - 1;"));
  }
  return text(name, "(TN_ARGUMENTS job, ", side, ")");
}

/// Generates the body of finish_job for one projection. Every load comes before the first store.
class Epilogue {
 public:
  Epilogue(Source& source, const Product& product, size_t number)
      : source_(source), number_(number), projection_(product.form.projections[number]) {
    for (int side = 0; side < (is_pair(projection_) ? 1 : 2); ++side) {
      code_ += text("const tn_index column", side, " = ",
                    job_column(source, product, number, text(side)), ";\n");
      columns_.push_back({{left_row(source, product)}, {side == 0 ? "x" : "y"}});
      columns_.back().run.at.push_back(text("column", side));
    }
  }

  /// `between` stands after the loads, and the stores happen only if `exists`.
  std::string code(std::string_view between = "", std::string_view exists = "") {
    give(columns_.front(), projection_.products.front()->outputs[0], "first");
    give(columns_.back(), projection_.products.back()->outputs[0], "second");
    for (Column& column : columns_) {
      if (projection_.after != nullptr) {
        code_ += evaluate_map(source_, *projection_.after, column.run, column.held);
      }
    }
    if (projection_.rope != nullptr) {
      rotate(*projection_.rope);
    }
    if (const Node* scatter = projection_.scatter) {
      code_ += text(declare(source_.value(scatter->inputs[1]).type, "chosen", 1),
                    load(source_, scatter->inputs[1], {{columns_[0].run.at[0]}}, "chosen"));
    }
    std::string storing = stores(columns_[0]);
    // An odd number of columns leaves the last job one.
    if (columns_.size() == 2) {
      storing += text("if (column1 != column0) {\n", stores(columns_[1]), "}");
    }
    return text(code_, between,
                exists.empty() ? storing : text("if (", exists, ") {\n", storing, "}"));
  }

 private:
  struct Column {
    Run run;
    Held held;
  };

  void give(Column& column, int32_t value, std::string_view result) {
    code_ += column.held.add(source_, value, column.run, false);
    code_ += text(column.held.arrays.at(value), "[0] = ", result, ";\n");
  }

  void rotate(const Node& rope) {
    const Rotation rotation(source_.request, rope);
    const std::string angle = text("angle_of", number_);
    if (source_.first_use(angle)) {
      define_angle(source_, rope, angle);
    }
    code_ +=
        text("float turned[2];\nturned[0] = ", columns_[0].held.arrays.at(rope.inputs[0]),
             "[0];\nturned[1] = ", columns_[1].held.arrays.at(rope.inputs[0]),
             "[0];\nconst tn_index pair = tn_modulo(job, ", head_jobs(source_, number_, rotation),
             ");\nif (pair < ", turned_pairs(source_, number_, rotation), ") {\nrotate_pair(",
             angle, "(TN_ARGUMENTS ", columns_[0].run.at[0], ", pair), turned);\n}\n");
    give(columns_[0], rope.outputs[0], "turned[0]");
    give(columns_[1], rope.outputs[0], "turned[1]");
  }

  std::string stores(const Column& column) {
    std::string code;
    for (const Node* node : chain_of(projection_)) {
      code += store_outputs(source_, *node, column.run, column.held);
    }
    if (const Node* scatter = projection_.scatter) {
      const int32_t table = scatter->outputs[0];
      code +=
          text("if (chosen[0] >= 0 && chosen[0] < ",
               source_.index(text("table_rows", number_), launch_dim(source_.value(table).size(0))),
               ") {\n",
               store(source_, table, {{"TN_CAST(tn_index, chosen[0])", column.run.at[1]}},
                     column.held.arrays.at(scatter->inputs[0])),
               "}\n");
    }
    return code;
  }

  Source& source_;
  size_t number_;
  const Projection& projection_;
  std::vector<Column> columns_;
  std::string code_;
};

}  // namespace

Product::Product(const Plan& plan, MatmulForm matmul) : form(std::move(matmul)) {
  const Value& left = plan.value(form.left);
  depth = left.size(-1);
  integers = left.type == TENON_TYPE_I8 ||
             plan.value(weights(form.projections[0], 0)).type == TENON_TYPE_I8;
  for (const int32_t index : all_weights()) {
    const Value& right = plan.value(index);
    for (int axis = 0; axis + 2 < right.rank(); ++axis) {
      folded =
          folded && (right.stride(axis).factor == 0 || plan.request.largest(right.size(axis)) <= 1);
    }
  }
  const std::span<const Dim> all = leading(left, 1);
  const size_t batch_axes = folded ? 0 : all.size() - 1;
  batches = launch_count(all.first(batch_axes));
  most_batches = plan.largest_count(all.first(batch_axes));
  rows = launch_count(all.subspan(batch_axes));
  most_rows = plan.largest_count(all.subspan(batch_axes));
  for (const Projection& projection : form.projections) {
    most_jobs += divide_up(plan.request.largest(columns_of(plan.request, projection)),
                           is_pair(projection) ? 1 : 2);
  }
  left_is_stable = !plan.overwritten(form.left);
  for (const Node* node : {form.before, form.norm}) {
    for (size_t i = 0; node != nullptr && i < node->inputs.size(); ++i) {
      left_is_stable = left_is_stable && !plan.overwritten(node->inputs[i]);
    }
  }
}

bool Product::fuses(const Plan& plan, const MatmulForm& form) {
  for (const Projection& projection : form.projections) {
    if (projection.rope != nullptr &&
        (is_pair(projection) || Rotation(plan.request, *projection.rope).head_size % 2 != 0)) {
      return false;
    }
    // A kernel has one fast reader for both sides of a pair.
    if (plan.value(weights(projection, 0)).scheme != plan.value(weights(projection, 1)).scheme) {
      return false;
    }
  }
  for (int32_t output = 0; output < std::ssize(plan.request.values); ++output) {
    for (const Node& reader : plan.request.nodes) {
      for (size_t i = 0; i < reader.inputs.size(); ++i) {
        if (reader.inputs[i] != kNone && reader.inputs[i] == plan.value(output).alias &&
            !is_safe_overwrite(form, output, reader, i)) {
          return false;
        }
      }
    }
  }
  return form.projections.size() <= kMostProjections;
}

int32_t Product::weights(const Projection& projection, int side) {
  return projection.products[is_pair(projection) ? side : 0]->inputs[1];
}

std::vector<int32_t> Product::all_weights() const {
  std::set<int32_t> all;
  for (const Projection& projection : form.projections) {
    all.insert({weights(projection, 0), weights(projection, 1)});
  }
  return {all.begin(), all.end()};
}

bool Product::cubes_make_left(const Plan& plan) const {
  // With no columns there would be no cube to store what the pass writes.
  return (form.before != nullptr || form.norm != nullptr) && most_rows == 1 && left_is_stable &&
         !integers && plan.request.smallest(columns_of(plan.request, form.projections[0])) > 0;
}

bool Product::fills(int64_t tile_rows, int64_t tile_jobs, double wanted_cubes) const {
  return static_cast<double>(divide_up(most_rows, tile_rows)) *
             static_cast<double>(divide_up(most_jobs, tile_jobs)) *
             static_cast<double>(most_batches) >=
         wanted_cubes;
}

int32_t Product::stage_left(Plan& plan) const {
  plan.materialize(form.left);
  if (form.norm != nullptr) {
    plan.add_default(plan.target.row_strategies(plan, {form.before, form.norm}));
  } else if (form.before != nullptr) {
    plan.add_default(element_strategies(plan, *form.before));
  }
  if (!plan.overwritten(form.left)) {
    return form.left;
  }
  const TenonType type = plan.value(form.left).type;
  const int32_t copy = plan.add_scratch_value(compute_type(type), plan.value(form.left).shape);
  const Node copying{TENON_OP_MAP, {form.left}, {copy}, {}, Expression::identity(type)};
  plan.add_default(element_strategies(plan, copying));
  return copy;
}

LaunchInteger define_jobs(Source& source, const Product& product, int64_t tile_jobs) {
  const std::vector<Projection>& projections = product.form.projections;
  source.define("PROJECTIONS", std::ssize(projections));
  source.define("tn_term", product.integers ? "int" : "float");
  source.index("rows", product.rows);
  source.index("depth", launch_dim(product.depth));
  LaunchInteger tiles = launch_constant(0);
  std::string finding = "int projection = 0;\ntn_index first = 0;\n";
  for (size_t number = 0; number < projections.size(); ++number) {
    if (number > 0) {
      const std::string first = source.index(text("first_tile", number), tiles);
      finding +=
          text("if (tile >= ", first, ") {\nprojection = ", number, ";\nfirst = ", first, ";\n}\n");
    }
    tiles = plus(tiles, divided_up(job_count(source.request, projections[number]), tile_jobs));
  }
  source.index("tiles", tiles);
  source.constant("TN_TILE_JOBS", tile_jobs);
  source.function("int", "projection_of", "tn_index tile", finding + "return projection;");
  source.function("tn_index", "first_job", "tn_index tile",
                  finding + "return (tile - first) * TN_TILE_JOBS;");
  source.function("tn_index", "jobs_of", "int projection",
                  by_projection(product, [&](size_t number) {
                    const std::string columns = column_count(source, product, number);
                    return is_pair(projections[number]) ? text("return ", columns, ";")
                                                        : text("return (", columns, " + 1) >> 1;");
                  }));
  source.function(
      "void", "finish_job",
      "int projection, tn_index batch, tn_index row, tn_index job, tn_term first, tn_term second",
      by_projection(product,
                    [&](size_t number) { return Epilogue(source, product, number).code(); }));
  return tiles;
}

void define_finish_rows(Source& source, const Product& product, int count) {
  // Each row's block holds the next one's between its loads and its stores.
  const auto nested = [&](size_t number) {
    std::string code;
    for (int i = count - 1; i >= 0; --i) {
      const std::string exists = i == 0 ? "" : text(i, " * step < a.rows - first_row");
      const std::string row = i == 0 ? "" : text(" + (", exists, " ? ", i, " * step : 0)");
      code = text("{\nconst tn_index row = first_row", row, ";\nconst tn_term first = sums[", 2 * i,
                  "];\nconst tn_term second = sums[", 2 * i + 1, "];\n",
                  Epilogue(source, product, number).code(code, exists), "\n}\n");
    }
    return code;
  };
  source.function(
      "void", "finish_rows",
      text("int projection, tn_index batch, tn_index first_row, int step, tn_index job, "
           "TN_INOUT tn_term sums[",
           2 * count, "]"),
      by_projection(product, nested));
}

void define_left(Source& source, const Product& product, int32_t left, std::string_view name,
                 int width) {
  Run run{left_row(source, product), width};
  run.at.emplace_back("k");
  source.function(
      "void", name,
      text("tn_index batch, tn_index row, tn_index k, TN_INOUT tn_term values[", width, "]"),
      load_padded(source, left, run, "values", "a.depth"));
}

void define_weights(Source& source, const Product& product, std::string_view name, int width) {
  define_for_weights(source, product, "void", name,
                     text("tn_index k, TN_INOUT tn_term values[", width, "]"),
                     [&](int32_t weights, const Coordinates& row) {
                       Run run{row, width};
                       run.at.emplace_back("k");
                       return load_padded(source, weights, run, "values", "a.depth");
                     });
}

void define_for_weights(Source& source, const Product& product, std::string_view result,
                        std::string_view name, std::string_view parameters,
                        const WeightCode& code) {
  const std::span<const Dim> batch_sizes = leading(source.value(product.form.left), 2);
  Coordinates row = product.folded ? Coordinates(batch_sizes.size(), "0")
                                   : split_index(source, "batch", "batch", batch_sizes);
  row.emplace_back("column");
  const std::string body = by_projection(product, [&](size_t number) {
    const Projection& projection = product.form.projections[number];
    const std::string column =
        text("const tn_index column = ", job_column(source, product, number, "side"), ";\n");
    const std::string first = code(Product::weights(projection, 0), row);
    return is_pair(projection) ? text(column, "if (side == 0) {\n", first, "\n} else {\n",
                                      code(Product::weights(projection, 1), row), "\n}")
                               : column + first;
  });
  source.function(result, name,
                  text("int projection, int side, tn_index batch, tn_index job",
                       parameters.empty() ? "" : ", ", parameters),
                  body);
}

}  // namespace tenon::sdk::gpu
