// Random numbers. Each is a hash of its place, its node and the run, so the device draws them all
// at once.
#include <bit>
#include <numbers>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

/// MurmurHash3's finalizer, on i32.
Term mixed(Term x) {
  const auto folded = [](const Term& bits, int shift) {
    const Term high = map("shift_right", {bits, bits.builder->scalar(bits.type, shift)});
    return map("xor", {bits, high & ((int64_t{1} << (32 - shift)) - 1)});
  };
  x = folded(x, 16) * std::bit_cast<int32_t>(0x85ebca6bU);
  x = folded(x, 13) * std::bit_cast<int32_t>(0xc2b2ae35U);
  return folded(x, 16);
}

/// From 0 to below 1, in f32. A node's draws differ by their `stream`. With a seed, a node gives
/// the same numbers in the same run of each session.
Term uniform(const Call& c, const Dims& shape, int stream) {
  Builder& builder = c.builder;
  if (!builder.noise) {
    builder.noise = builder.graph.input("the noise", TENON_TYPE_I32, {2});
  }
  const Term noise = builder.term(builder.noise);
  const Term key = c.has("seed")
                       ? builder.scalar(TENON_TYPE_I32, std::bit_cast<int32_t>(c.real("seed", 0)))
                       : mixed(slice(noise, 0, 0, 1)) + builder.draws++;
  const Term run = mixed(mixed(mixed(slice(noise, 0, 1, 1)) + key) + stream);
  const Term places = builder.term(iota(builder.graph, builder.sizes.product(shape)));
  const Term bits = mixed(map("xor", {mixed(places + run), run}));
  return reshape(cast(bits & 0xffffff, TENON_TYPE_F32) * 0x1p-24, shape);
}

Term uniform_between(const Call& c, const Dims& shape) {
  return uniform(c, shape, 0) * (c.real("high", 1) - c.real("low", 0)) + c.real("low", 0);
}

/// By Box and Muller's transform.
Term normal(const Call& c, const Dims& shape) {
  const Term radius = sqrt(-2 * log(1 - uniform(c, shape, 0)));
  const Term angle = uniform(c, shape, 1) * (2 * std::numbers::pi);
  return radius * map("cos", {angle}) * c.real("scale", 1) + c.real("mean", 0);
}

/// The class with the greatest sum of its logit and Gumbel noise.
Term multinomial_op(const Call& c) {
  require(c[0].rank() == 2, "its input must be [batch, classes]");
  const Term draws = uniform(c, {c[0].size(0), c.integer("sample_size", 1), c[0].size(1)}, 0);
  const Term scores =
      unsqueezed(cast(c[0], TENON_TYPE_F32), 1) - log(-log(maximum(draws, 0x1p-25)));
  return cast(squeezed(reduce("argmax", scores, 2), 2), c.type("dtype", TENON_TYPE_I32));
}

}  // namespace

void add_random_ops(OpTable& ops) {
  const auto add = [&](const std::string& name, std::string_view attributes,
                       Term (*draw)(const Call&, const Dims&)) {
    ops[name] = {attributes, [draw](const Call& c) {
                   const Shape& shape = c.attribute("shape").integers;
                   return rounded(draw(c, {shape.begin(), shape.end()}),
                                  c.type("dtype", TENON_TYPE_F32));
                 }};
    ops[name + "Like"] = {attributes, [draw](const Call& c) {
                            return rounded(draw(c, c[0].shape), c.type("dtype", c[0].type));
                          }};
  };
  add("RandomUniform", "dtype high low seed shape", uniform_between);
  add("RandomNormal", "dtype mean scale seed shape", normal);
  ops["Bernoulli"] = {"dtype seed", [](const Call& c) {
                        return cast(uniform(c, c[0].shape, 0) < cast(c[0], TENON_TYPE_F32),
                                    c.type("dtype", c[0].type));
                      }};
  ops["Multinomial"] = {"dtype sample_size seed", multinomial_op};
}

}  // namespace tenon::models::onnx
