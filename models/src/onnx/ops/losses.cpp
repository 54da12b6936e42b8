// The losses with which a classifier or a language model is scored.
#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

/// `scores` are log probabilities, as [batch, classes, ...].
Term likelihood_loss(const Call& c, const Term& scores) {
  const Term given = cast(c[1], TENON_TYPE_I64);
  const Term counts =
      c.has("ignore_index") ? not_equal(given, c.integer("ignore_index")) : equal(given, given);
  const Term targets = select(counts, given, 0);
  const auto along = [](int64_t axis) { return Attributes{{"axis", {.integers = {axis}}}}; };
  const Term picked = c.as("GatherElements", {scores, unsqueezed(targets, 1)}, along(1))[0];
  const Term weights = c.optional(2)
                           ? select(counts, c.as("Gather", {c[2], targets}, along(0))[0], 0)
                           : cast(counts, scores.type);
  const Term losses = select(counts, -squeezed(picked, 1) * weights, 0);
  const std::string_view reduction = c.choice("reduction", {"mean", "sum", "none"});
  const auto total = [](const Term& x) {
    return squeezed(reduce("sum", reshape(x, {x.count()}), 0), 0);
  };
  return reduction == "none"  ? losses
         : reduction == "sum" ? total(losses)
                              : total(losses) / total(weights);
}

Results cross_entropy_op(const Call& c) {
  const Term last = c.as("LogSoftmax", {moved(c[0], 1, -1)}, {{"axis", {.integers = {-1}}}})[0];
  const Term scores = moved(last, -1, 1);
  return {likelihood_loss(c, scores), scores};
}

}  // namespace

void add_loss_ops(OpTable& ops) {
  ops["NegativeLogLikelihoodLoss"] = {
      "ignore_index reduction", in_f32([](const Call& c) { return likelihood_loss(c, c[0]); })};
  ops["SoftmaxCrossEntropyLoss"] = {"ignore_index reduction", in_f32(cross_entropy_op), 2};
}

}  // namespace tenon::models::onnx
