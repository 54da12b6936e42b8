// Plans kernels/convolution_matrices.comp, for convolutions and for matmuls of f16 by f16.
#include <set>

#include "plan/matmul.hpp"
#include "tenon/sdk/gpu/windows.hpp"

namespace tenon::vulkan {
namespace {

struct ConvolutionTile {
  static constexpr int64_t kMostSums = 128;  // of an invocation

  int64_t rows;
  int64_t filters;
  int64_t subgroups;

  /// A small tile takes deep steps, which repay its barriers.
  int64_t step_depth() const { return rows + filters <= 128 ? 64 : 32; }
  /// The subgroups that stand abreast, so that the part of each is nearly square.
  int64_t across() const { return rows / subgroups * 2 <= filters ? 2 : 1; }
  int64_t invocations(const Target& target) const { return subgroups * target.subgroup_size; }
  int64_t shared_bytes(const Target& target) const {
    const int64_t stages = 2 * (rows + filters) * (2 * step_depth() + 16);
    return std::max(stages, subgroups * target.matrix_shape()->m * (4 * filters / across() + 16)) +
           Target::exchange_bytes(invocations(target));
  }
  bool fits(const Target& target) const {
    return invocations(target) <= target.cube_size(1024) &&
           rows * filters <= kMostSums * invocations(target) &&
           rows % (subgroups / across() * target.matrix_shape()->m) == 0 &&
           shared_bytes(target) <= static_cast<int64_t>(target.device.shared_memory_bytes);
  }
};

void add_convolution_matrices(Plan& plan, const Windows& given, ConvolutionTile tile,
                              int64_t splits) {
  const Target& target = Target::of(plan);
  if (!tile.fits(target)) {
    decline("a tile of ", tile.rows, " by ", tile.filters, " does not suit ", tile.subgroups,
            " subgroups of this device");
  }
  const Windows windows = given.in_octets(plan);
  const WindowTiles tiles(plan, windows, tile.rows, tile.filters, splits);
  Source source(plan, "convolution_matrices", tile.invocations(target));
  target.define_matrix_shape(source);
  source.define("SUBGROUPS", tile.subgroups);
  source.define("ACROSS", tile.across());
  source.define("STEP_DEPTH", tile.step_depth());
  tiles.define(source, 8);
  define_octets(source, windows);
  tiles.finish(source, tile.shared_bytes(target));
}

/// The largest tile that wastes few filters and still fills the device.
std::optional<ConvolutionTile> usual_convolution_tile(const Target& target,
                                                      const Windows& windows) {
  const int64_t filters = windows.filters <= 32                                            ? 32
                          : round_up(windows.filters, 64) < round_up(windows.filters, 128) ? 64
                                                                                           : 128;
  const int64_t narrow = std::min<int64_t>(filters, 64);
  // A costly MAP needs many subgroups to hide its waits, and few sums leave registers for those.
  const Node* after = windows.form.after;
  const bool costly =
      after != nullptr && windows.depth() <= 1024 &&
      (after->expression.uses(TENON_IR_ERF) || after->expression.uses(TENON_IR_TANH) ||
       after->expression.uses(TENON_IR_SIGMOID));
  std::optional<ConvolutionTile> chosen;
  for (const ConvolutionTile tile :
       {ConvolutionTile{128, filters, 4}, {128, narrow, 4}, {64, narrow, 4}, {32, 32, 4}}) {
    chosen = tile.fits(target) ? tile : chosen;
    if (chosen && !target.compact() && !(costly && tile.rows > 64) &&
        WindowTiles::count(windows, tile.rows, tile.filters) >= target.device.compute_units) {
      break;
    }
  }
  return chosen;
}

/// `each(plan, add)` calls `add` with these windows, once it has prepared the plan for them.
std::optional<Strategy> windows_strategy(
    const Plan& plan, const Windows& windows, std::string name,
    std::function<void(Plan&, const std::function<void(const Windows&)>&)> each) {
  const Target& target = Target::of(plan);
  const std::optional<ConvolutionTile> tile =
      target.matrix_shape() != nullptr && windows.half_type(plan) == TENON_TYPE_F16
          ? usual_convolution_tile(target, windows)
          : std::nullopt;
  if (!tile) {
    return std::nullopt;
  }
  const int64_t splits = WindowTiles::usual_splits(plan, windows, tile->rows, tile->filters, 512);
  return Strategy{{std::move(name),
                   {{"tile_rows", {32, 64, 128, 192}, tile->rows},
                    {"tile_filters", {32, 64, 128}, tile->filters},
                    {"planes", {2, 4, 8}, tile->subgroups},
                    {"splits", {1, 2, 4, 8, 16}, splits}},
                   TENON_FEATURE_COOPERATIVE_MATRIX},
                  [each = std::move(each)](Plan& planned, const Schedule& chosen) {
                    each(planned, [&](const Windows& one) {
                      add_convolution_matrices(planned, one, {chosen[0], chosen[1], chosen[2]},
                                               chosen[3]);
                    });
                  }};
}

/// Whether the form is one product of f16 by one matrix of f16, and at most a MAP of it.
bool is_product_of_halves(const Plan& plan, const Product& product) {
  const Projection& first = product.form.projections[0];
  const Value& left = plan.value(product.form.left);
  const Value& weights = plan.value(Product::weights(first, 0));
  int64_t readers = 0;
  for (const Node& node : plan.request.nodes) {
    readers += std::ranges::count(node.inputs, Product::weights(first, 0));
  }
  return product.form.projections.size() == 1 && first.products.size() == 1 &&
         first.rope == nullptr && first.scatter == nullptr && product.folded &&
         (first.after == nullptr || !first.after->expression.uses(TENON_IR_COORDINATE)) &&
         left.type == TENON_TYPE_F16 && left.rank() <= 1 + sdk::kMostSpatialAxes && readers == 1 &&
         !plan.overwritten(product.form.left) && weights.type == TENON_TYPE_F16 &&
         weights.layout == 0 && weights.size(-1).constant() && weights.size(-2).constant() &&
         dense_row_alignment(plan.request, weights) >= 16;
}

/// Makes the product's values those of a convolution of one tap, over a batch of one.
Node as_convolution(Plan& plan, const Product& product) {
  const Projection& projection = product.form.projections[0];
  Node node = *projection.products[0];
  std::set<int32_t> images{node.inputs[0], node.outputs[0]};
  if (projection.after != nullptr) {
    images.insert(projection.after->inputs.begin(), projection.after->inputs.end());
    images.insert(projection.after->outputs.begin(), projection.after->outputs.end());
  }
  for (const int32_t index : images) {
    Value& image = plan.request.values[index];
    image.shape.insert(image.shape.begin(), 1);
    image.strides.insert(image.strides.begin(), 0);
  }
  Value& weights = plan.request.values[node.inputs[1]];
  weights.strides = {0, weights.stride(-2), 0, weights.stride(-1)};
  weights.shape = {1, weights.size(-2), 1, weights.size(-1)};
  node.op = TENON_OP_CONVOLUTION;
  node.attributes =
      sdk::Window{std::vector<sdk::Sweep>(plan.value(node.inputs[0]).rank() - 2)}.attributes();
  return node;
}

}  // namespace

std::optional<Strategy> halves_strategy(const Plan& plan, const Product& product) {
  if (!is_product_of_halves(plan, product)) {
    return std::nullopt;
  }
  const Node* after = product.form.projections[0].after;
  Plan changed = plan;
  const Node node = as_convolution(changed, product);
  return windows_strategy(changed, Windows(changed, {{&node}, after}), "matmul_halves",
                          [product, after](Plan& planned, const auto& add) {
                            product.stage_left(planned);
                            const Node own = as_convolution(planned, product);
                            add(Windows(planned, {{&own}, after}));
                          });
}

Strategies Target::convolution_strategies(const Plan& plan, const Windows& windows) const {
  Strategies all{tiled_convolution_strategy(plan, windows)};
  if (const std::optional<Strategy> strategy =
          windows_strategy(plan, windows, "convolution_matrices",
                           [windows](Plan&, const auto& add) { add(windows); })) {
    all.insert(slow_matrices ? all.end() : all.begin(), *strategy);
  }
  return all;
}

}  // namespace tenon::vulkan
