// The norms of a layer's heads, with their RoPE and their writes into a cache, as one request.
#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

struct Heads {
  sdk::Dim tokens = 5;
  int64_t size = 128;
  int64_t pairs = 64;
  bool interleaved = false;
  bool has_values = false;  // they have a norm with no weight, and do not turn
  bool keeps_all = false;   // of the keys' chain
  View view = View::Dense;
};

void norm_and_turn(Problem& p, const Heads& h) {
  constexpr int64_t kCacheRows = 9;
  const int32_t positions = p.input(kI32, {h.tokens}, shuffled(160));
  const int32_t frequencies = rope_frequencies(p, h.pairs);
  const auto passed = [&](int64_t heads, bool stored) {
    const Shape shape{h.tokens, heads, h.size};
    return stored ? p.output(kF32, shape) : p.internal(shape);
  };
  const auto norm = [&](int32_t y, bool weighted, double epsilon) {
    const int32_t weight = weighted ? p.input(kF32, {h.size}, uniform(0.5, 1.5)) : kNone;
    return p.node(TENON_OP_RMS_NORM, {p.input(kF32, Shape(p[y].shape), uniform(), h.view), weight},
                  {y}, {{TENON_ATTRIBUTE_EPSILON, {.real = epsilon}}});
  };
  const auto turn = [&](int32_t x, int32_t y) {
    return p.node(TENON_OP_ROPE, {x, positions, frequencies}, {y},
                  {{TENON_ATTRIBUTE_INTERLEAVED, {h.interleaved ? 1 : 0}}});
  };
  const auto store = [&](int32_t x, const Fill& places) {
    const int32_t cache = p.input(kF16, {kCacheRows, 2, h.size});
    p.node(TENON_OP_SCATTER, {x, p.input(kI32, {h.tokens}, places)},
           {p.with_role(cache, TENON_ROLE_STATE)});
  };
  const int32_t queries = norm(passed(3, false), true, 1e-6);
  turn(queries, passed(3, true));
  const int32_t keys = norm(passed(2, h.keeps_all), true, 0.1);
  store(turn(keys, passed(2, h.keeps_all)), listed({3, -1, 8, kCacheRows, 0}));
  if (h.has_values) {
    store(norm(passed(2, false), false, 0.01), listed({1, 2, 7, 5, -9}));
  }
}

}  // namespace

void add_head_cases(Catalog& catalog) {
  const auto add = [&](const std::string& name, const Heads& heads) {
    catalog.problem(Profile::Hybrid, "hybrid/heads/" + name,
                    [=](Problem& p) { norm_and_turn(p, heads); });
  };
  add("with_values", {.size = 512, .pairs = 256, .has_values = true});
  add("partly_turned", {.size = 74, .pairs = 11, .keeps_all = true, .view = View::Transposed});
  add("interleaved", {.pairs = 40, .interleaved = true});
  catalog.problem(Profile::Hybrid, "hybrid/heads/symbolic",
                  [](Problem& p) { norm_and_turn(p, {.tokens = p.symbol({1, 5}, {5, 1})}); });
}

}  // namespace tenon::conformance
