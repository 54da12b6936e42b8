// Norms and softmax.
#include <numeric>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

float epsilon_of(const Call& c) { return c.real("epsilon", 1e-5F); }

/// Over all axes from `axis` on. A weight or a bias that differs along those before is applied
/// afterwards.
Term normalized(const Call& c, const char* op, const Term& x, int axis, const Terms& affine = {}) {
  const Term rows = flattened(x, axis);
  const bool inside =
      std::ranges::all_of(affine, [&](const Term& each) { return each.rank() <= x.rank() - axis; });
  std::vector<Value> inputs{widened(rows).value()};
  for (const Term& each : inside ? affine : Terms()) {
    inputs.push_back(
        each ? reshape(broadcast(each, x.sizes(axis, x.rank())), {rows.shape[1]}).value()
             : Value());
  }
  Term y =
      reshape(x.with(c.builder.graph.apply(op, inputs, {{"epsilon", {}, epsilon_of(c)}})), x.shape);
  y.origin = Term::Origin::Norm;
  return inside ? y : affine.size() > 1 && affine[1] ? y * affine[0] + affine[1] : y * affine[0];
}

Results layer_norm_op(const Call& c) {
  const int axis = c.axis(-1);
  Results results = normalized(c, "layer_norm", c[0], axis, {c[1], c.optional(2)});
  if (c.wants(1) || c.wants(2)) {
    const Term rows = cast(flattened(c[0], axis), TENON_TYPE_F32);
    const Term mean = reduce("mean", rows, 1);
    const Term variance = reduce("mean", (rows - mean) * (rows - mean), 1);
    for (const Term& statistic : {mean, map("rsqrt", {variance + epsilon_of(c)})}) {
      results.push_back(
          cast(reshape(statistic, joined(c[0].sizes(0, axis), Dims(c[0].rank() - axis, 1))),
               c.type("stash_type", TENON_TYPE_F32)));
    }
  }
  return results;
}

Term rms_norm_op(const Call& c) {
  return cast(normalized(c, "rms_norm", c[0], c.axis(-1), {cast(c[1], c[0].type)}), c[1].type);
}

/// Input `number`, which has a value for each channel, along axis 1.
Term by_channel(const Call& c, size_t number) {
  return reshape(c[number], joined({c[number].count()}, Dims(std::max(c[0].rank() - 2, 0), 1)));
}

Term batch_norm_op(const Call& c) {
  require(!c.flag("training_mode"), "training is not supported");
  require(c.flag("spatial", true), "statistics for each element are not supported");
  const Term factor = by_channel(c, 1) / sqrt(by_channel(c, 4) + epsilon_of(c));
  return (c[0] - by_channel(c, 3)) * factor + by_channel(c, 2);
}

Term group_norm(const Call& c, Dim groups) {
  const Dims channels{c[0].size(0), groups, c.builder.sizes.divide(c[0].size(1), groups)};
  const Term y =
      normalized(c, "layer_norm", reshape(c[0], joined(channels, c[0].sizes(2, c[0].rank()))), 2);
  // Before opset 21, the scale and the bias have a value for each group.
  const auto spread = [&](size_t number) {
    return reshape(c[number], joined({groups, c.builder.sizes.divide(c[number].count(), groups)},
                                     Dims(c[0].rank() - 2, 1)));
  };
  return reshape(y * spread(1) + spread(2), c[0].shape);
}

Term mean_variance_op(const Call& c) {
  const Axes axes = axes_within(c.list("axes", {0, 2, 3}), c[0].rank());
  const Term centred = c[0] - reduce("mean", c[0], axes);
  return centred / (sqrt(reduce("mean", centred * centred, axes)) + 1e-9L);
}

Term lp_norm_op(const Call& c) {
  const int64_t p = c.integer("p", 2);
  require(p == 1 || p == 2, "its p must be 1 or 2");
  const Term norm =
      p == 1 ? reduce("sum", abs(c[0]), c.axis(-1)) : sqrt(reduce("sum", c[0] * c[0], c.axis(-1)));
  return select(not_equal(norm, 0), c[0] / norm, 0);
}

/// Before opset 13, a row is made of all axes from `axis` on.
Op along_rows(Term (*body)(const Term&)) {
  return {"axis", [body](const Call& c) {
            const int axis = c.axis(c.opset < 13 ? 1 : -1);
            return c.opset < 13 && axis + 1 < c[0].rank()
                       ? reshape(body(flattened(c[0], axis)), c[0].shape)
                       : moved(body(moved(c[0], axis, -1)), -1, axis);
          }};
}

Term softmax_of(const Term& x) {
  if (x.type == TENON_TYPE_F64) {
    const Term weights = exp(x - reduce("max", x, -1));
    return weights / reduce("sum", weights, -1);
  }
  Term y = x.with(softmax(widened(x).value()));
  y.origin = Term::Origin::Softmax;
  return y;
}

/// The sum leaves out the 1 of each largest element, beside which the others might be lost.
Term log_softmax(const Term& given) {
  const Term x = as_real(given);
  const Term shifted = x - reduce("max", x, -1);
  const Term below = not_equal(shifted, 0);
  const Term ties = reduce("sum", cast(~below, x.type), -1) - 1;
  return cast(shifted - log1p_of(reduce("sum", select(below, exp(shifted), 0), -1) + ties),
              given.type);
}

Term hardmax(const Term& x) {
  return cast(equal(cast(reduce("argmax", x, -1), TENON_TYPE_I64), x.builder->iota(x.size(-1))),
              x.type);
}

}  // namespace

void add_norm_ops(OpTable& ops) {
  ops["LayerNormalization"] = {"axis epsilon stash_type", layer_norm_op, 3};
  ops["RMSNormalization"] = {"axis epsilon stash_type", rms_norm_op};
  ops["BatchNormalization"] = {"epsilon momentum training_mode spatial", in_f32(batch_norm_op)};
  ops["InstanceNormalization"] = {
      "epsilon", in_f32([](const Call& c) { return group_norm(c, c[0].size(1)); })};
  ops["GroupNormalization"] = {"epsilon num_groups stash_type", in_f32([](const Call& c) {
                                 return group_norm(c, c.integer("num_groups"));
                               })};
  ops["MeanVarianceNormalization"] = {"axes", in_f32(mean_variance_op)};
  ops["LpNormalization"] = {"axis p", in_f32(lp_norm_op)};
  ops["Softmax"] = along_rows(softmax_of);
  ops["LogSoftmax"] = along_rows(log_softmax);
  ops["Hardmax"] = along_rows(hardmax);
}

}  // namespace tenon::models::onnx
