// Generates Projection<N>: where a matmul kernel finds weights, and what follows their sums.
#include <algorithm>

#include "plan/packing.hpp"
#include "plan/product.hpp"

namespace tenon::cuda {
namespace {

class ProjectionWriter {
 public:
  ProjectionWriter(Source& source, const Product& product, const Path& path, size_t number,
                   int width, int read_width)
      : source_(source),
        plan_(source.plan),
        product_(product),
        path_(path),
        projection_(*path.projection),
        name_(text("projection", number)),
        sum_(projection_.products[0]->outputs[0]),
        read_width_(read_width),
        result_(projection_.after != nullptr ? projection_.after->outputs[0] : sum_),
        run_(run_in_row(source, sum_, "row", "column", epilogue_width(width))) {}

  std::string members() {
    std::string code = text("static constexpr int kWidth = ", run_.width,
                            ";\nstatic constexpr bool kTwoProducts = ",
                            projection_.products.size() == 2 ? "true" : "false",
                            ";\nusing Factor = ", type_tag(path_.factor),
                            ";\nusing Result = ", held_type(plan_.value(result_).type), ";\n");
    code += weights();
    code += mapping();
    code += rotation();
    return code + storing();
  }

 private:
  const Value& right(int side = 0) const {
    return plan_.value(Product::weights(projection_, side));
  }

  bool interleaved() const {
    return projection_.rope != nullptr &&
           projection_.rope->integer(TENON_ATTRIBUTE_INTERLEAVED) != 0;
  }

  /// A run stays inside one head, and holds whole pairs of an interleaved one.
  int epilogue_width(int wanted) const {
    const Dim size =
        interleaved() ? projection_.rope->integer(TENON_ATTRIBUTE_HEAD_SIZE) : right().size(-2);
    const int width = run_width(plan_.request, size, interleaved() ? std::max(wanted, 2) : wanted);
    return width == wanted || interleaved() ? width : 1;
  }

  /// `of_side` gives the text for a value.
  template <class Text>
  std::string by_side(Text of_side) {
    const int32_t first = Product::weights(projection_, 0);
    const int32_t second = Product::weights(projection_, 1);
    std::string code = of_side(first);
    return first == second
               ? code
               : text("if (side == 0) {\n", code, "\n} else {\n", of_side(second), "\n}");
  }

  Coordinates batch_coordinates() {
    if (product_.has_experts()) {
      return {"batch"};
    }
    const std::span<const Dim> sizes = std::span(right().shape).first(right().rank() - 2);
    return product_.folded ? Coordinates(sizes.size(), "0")
                           : split_index(source_, "batch", "batch", sizes);
  }

  std::string weights() {
    const std::string columns = source_.integer(name_ + "_columns", launch_dim(right().size(-2)));
    std::string code = member_function("int", "columns", "", text("return ", columns, ";"));
    if (path_.reading == Reading::Decoded) {
      return code + reader();
    }
    const int64_t bytes = type_bytes(right().type);
    code +=
        member_function("long long", "address", "int side, int batch", by_side([&](int32_t value) {
                          return text("return ", address_of(source_, value), " + ", bytes, "ll * ",
                                      offset_of(source_, value, batch_coordinates()), ";");
                        }));
    if (path_.reading == Reading::Packed) {
      const std::string rows =
          product_.has_experts()
              ? source_.integer(name_ + "_packed_rows", launch_count(leading(right())))
              : columns;
      code += member_function("int", "packed_rows", "", text("return ", rows, ";"));
      return text(code, "using Weights = PackedWeights<Projection, ",
                  include_format(source_, right()), ">;\n");
    }
    code += member_function(
        "long long", "pitch", "int side", by_side([&](int32_t value) {
          const Dim stride = plan_.value(value).stride(-2);
          const LaunchInteger pitch = launch_dim({stride.factor * bytes, stride.symbol});
          return text("return ", source_.wide(text("v", value, "_pitch"), pitch), ";");
        }));
    return text(code, "using Weights = PlainWeights<Projection, ", type_tag(right().type), ">;\n");
  }

  std::string reader() {
    const int width =
        run_width(plan_.request, product_.depth, read_width_) == read_width_ ? read_width_ : 1;
    Run run{batch_coordinates(), width};
    run.at.insert(run.at.end(), {"column", "k"});
    return text(
        "static constexpr int kReadWidth = ", width,
        ";\nusing Weights = DecodedWeights<Projection>;\n",
        member_function(
            "void", "read", "int side, int batch, int column, int k, Sum (&values)[kReadWidth]",
            by_side([&](int32_t value) { return load(source_, value, run, "values"); })));
  }

  std::string mapping() {
    Held held{.arrays = {{projection_.products.back()->outputs[0], "second"}}};
    held.arrays[sum_] = "first";
    std::string fields;
    std::string loads;
    std::string code;
    for (const Node* node : projection_.products) {
      code += store_outputs(source_, *node, run_, held);
    }
    if (const Node* after = projection_.after) {
      for (const int32_t input : after->inputs) {
        if (held.arrays.emplace(input, text("inputs.x", input)).second) {
          fields += declare(plan_.value(input).type, text("x", input), run_.width);
          loads += load(source_, input, run_, held.arrays[input]);
        }
      }
      held.arrays[result_] = "result";
      code += evaluate_map(source_, *after, run_, held);
      code += store_outputs(source_, *after, run_, held);
    } else {
      code += "memcpy(result, first, sizeof(result));";
    }
    return text(
        "struct Inputs {\n", fields, "};\n",
        member_function("void", "load_inputs", "int row, int column, Inputs& inputs", loads),
        member_function("void", "map_sums",
                        "int row, int column, const Inputs& inputs, const Sum (&first)[kWidth], "
                        "const Sum (&second)[kWidth], Result (&result)[kWidth]",
                        code));
  }

  std::string rotation() {
    const Node* rope = projection_.rope;
    if (rope == nullptr) {
      return "static constexpr int kPairs = 0;\nstatic constexpr bool kSplitHeads = false;\n";
    }
    std::string code =
        text("static constexpr int kPairs = ", plan_.value(rope->inputs[2]).size(0).factor,
             ";\nstatic constexpr int kHeadSize = ", rope->integer(TENON_ATTRIBUTE_HEAD_SIZE),
             ";\nstatic constexpr bool kSplitHeads = ", interleaved() ? "false" : "true", ";\n");
    code += member_function("long long", "position", "int row",
                            return_element(source_, rope->inputs[1], {"row"}));
    return code + member_function("float", "frequency", "int pair",
                                  return_element(source_, rope->inputs[2], {"pair"}));
  }

  std::string storing() {
    std::string target = "return 0;";
    std::string code;
    if (projection_.rope != nullptr) {
      code = store(source_, projection_.rope->outputs[0], run_, "result");
    }
    if (const Node* scatter = projection_.scatter) {
      const int32_t table = scatter->outputs[0];
      const std::string rows =
          source_.wide(name_ + "_table_rows", launch_dim(plan_.value(table).size(0)));
      target = return_element(source_, scatter->inputs[1], {"row"});
      code += text("if (target >= 0 && target < ", rows, ") {\n",
                   store(source_, table, {{"target", "column"}, run_.width}, "result"), "}");
    }
    return member_function("long long", "target_row", "int row", target) +
           member_function("void", "store_result",
                           "int row, long long target, int column, const Result (&result)[kWidth]",
                           code);
  }

  Source& source_;
  const Plan& plan_;
  const Product& product_;
  const Path& path_;
  const Projection& projection_;
  std::string name_;
  int32_t sum_;
  int read_width_;
  int32_t result_;  // what a ROPE or a SCATTER reads
  Run run_;
};

/// Spares the epilogue of INDEXED_MATMUL a division for each row, where the strides allow it.
void merge_choices(Source& source, const Projection& projection) {
  std::vector<int32_t> values;
  values.reserve(projection.products.size());
  for (const Node* node : projection.products) {
    values.push_back(node->outputs[0]);
  }
  if (const Node* after = projection.after) {
    if (after->expression.uses(TENON_IR_COORDINATE)) {
      return;
    }
    values.insert(values.end(), after->inputs.begin(), after->inputs.end());
    values.insert(values.end(), after->outputs.begin(), after->outputs.end());
  }
  merge_axes(source.request, values, 2);
}

}  // namespace

LaunchInteger add_projections(Source& source, const Product& product,
                              const std::vector<ProjectionCode>& projections, int span, int width) {
  const Plan& plan = source.plan;
  source.include("tensor_core");
  source.include("rotation");
  add_alias(source, "Sum", product.integers ? "int" : "float");
  source.constant("kSpan", span);
  source.flag("kExperts", product.has_experts());
  if (product.has_experts()) {
    merge_choices(source, product.form.projections[0]);
  }
  source.flag("kReadsWeightsOnce", span == kFewSpan);
  source.constant("kProjections", std::ssize(projections));
  source.flag("kWholeChunks", std::ranges::all_of(projections, [&](const ProjectionCode& each) {
                const int64_t chunk = int64_t{kStepDepth} * chunk_steps(plan, each.path);
                return each.path.reading != Reading::Decoded &&
                       plan.request.divisor(product.depth) % chunk == 0;
              }));
  source.integer("rows", product.rows);
  source.integer("depth", launch_dim(product.depth));
  if (std::ranges::any_of(projections, [](const ProjectionCode& each) {
        return each.path.reading == Reading::Packed;
      })) {
    source.define("TN_PACKED", "1");
    source.include("unpack");
  }
  source.append_file("weights");
  source.append_file("epilogue");
  source.append("template <int kNumber>\nstruct Projection;\n");

  LaunchInteger total = launch_constant(0);
  for (size_t number = 0; number < projections.size(); ++number) {
    const ProjectionCode& each = projections[number];
    const std::string own = source.integer(text("projection", number, "_shares"), each.shares);
    // A lane of a few-row kernel takes 16 neighbours, which share most of their decoding.
    const bool shares_decoding = span == kFewSpan &&
                                 plan.value(Product::weights(*each.path.projection)).scheme &&
                                 plan.request.divisor(product.depth) % 16 == 0;
    const std::string members =
        ProjectionWriter(source, product, each.path, number, width, shares_decoding ? 16 : 4)
            .members();
    const bool rounds = plan.request.precision != TENON_PRECISION_EXACT && !product.integers &&
                        each.path.factor != TENON_TYPE_F32;
    source.append(text("template <>\nstruct Projection<", number, ">", rounds ? " : QuickMath" : "",
                       " {\n", members, each.members,
                       member_function("int", "shares", "", text("return ", own, ";")), "};\n"));
    total = plus(total, each.shares);
  }
  source.integer("shares", total);
  return total;
}

}  // namespace tenon::cuda
