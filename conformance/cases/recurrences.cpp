// CAUSAL_CONVOLUTION and LINEAR_ATTENTION.
#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

/// What both ops have. By default its sequences go on in place, start from zeros, leave a snapshot
/// and store nothing, in that order.
struct Sequences {
  sdk::Dim count = 4;
  sdk::Dim tokens = 1;
  TenonType type = kF32;
  View view = View::Dense;

  int32_t sources(Problem& p) const { return p.input(kI32, {count}, listed({2, -1, 0, 0})); }
  int32_t targets(Problem& p) const { return p.input(kI32, {count}, listed({2, 1, 3, 6})); }
  /// The slots that no sequence starts from hold NaN.
  int32_t state(Problem& p, Shape slot) const {
    int64_t size = 1;
    std::ranges::for_each(slot, [&](sdk::Dim each) { size *= each.factor; });
    const auto fill = [size](int64_t element, Random& random) {
      return element / size == 0 || element / size == 2 ? uniform()(element, random) : kNan;
    };
    slot.insert(slot.begin(), 6);
    return p.with_role(p.input(kF32, slot, fill, view), TENON_ROLE_STATE);
  }
};

struct Convolution {
  int64_t channels = 70;
  int64_t taps = 4;
  int64_t dilation = 1;
  bool activates = false;  // a bias and SiLU follow

  void add(Problem& p, const Sequences& s) const {
    const Shape shape{s.count, s.tokens, channels};
    const int32_t weights = p.input(s.type, {channels, taps}, uniform(), s.view);
    const int32_t y = activates ? p.internal(shape) : p.output(s.type, shape, s.view);
    p.node(TENON_OP_CAUSAL_CONVOLUTION,
           {p.input(s.type, shape, uniform(), s.view), p.with_role(weights, TENON_ROLE_CONSTANT),
            s.sources(p), s.targets(p)},
           {y, s.state(p, {(taps - 1) * dilation, channels})},
           {{TENON_ATTRIBUTE_DILATION, {dilation}}});
    if (activates) {
      p.map({y, p.input(kF32, shape, uniform(), View::Repeated)}, {p.output(kF32, shape)},
            [](auto&, const Terms& in) {
              return Terms{(in[0] + in[1]) * apply(TENON_IR_SIGMOID, in[0] + in[1])};
            });
    }
  }
};

struct LinearAttention {
  int64_t groups = 2;
  int64_t heads = 4;
  int64_t key_size = 32;
  int64_t value_size = 8;
  bool corrects = true;
  bool interleaved = false;
  Fill log_decays = uniform(-0.2, 0);

  void add(Problem& p, const Sequences& s) const {
    const auto input = [&](const Shape& shape, const Fill& fill) {
      return p.input(s.type, shape, fill, s.view);
    };
    const Shape keys{s.count, s.tokens, groups, key_size};
    const Shape values{s.count, s.tokens, heads, value_size};
    const Shape gates{s.count, s.tokens, heads};
    // Keys of about unit length, as models make them, keep the recurrence stable.
    const double reach = std::sqrt(3.0 / static_cast<double>(key_size));
    p.node(TENON_OP_LINEAR_ATTENTION,
           {input(keys, uniform()), input(keys, uniform(-reach, reach)), input(values, uniform()),
            input(gates, log_decays), s.sources(p), s.targets(p),
            corrects ? input(gates, uniform(0, 1)) : kNone},
           {p.output(s.type, values, s.view), s.state(p, {heads, value_size, key_size})},
           {{TENON_ATTRIBUTE_INTERLEAVED, {interleaved ? 1 : 0}}});
  }
};

template <class Op>
void add_recurrence(Catalog& catalog, const std::string& name, const Op& op, const Sequences& s) {
  catalog.problem(Profile::Hybrid, "hybrid/" + name, [=](Problem& p) { op.add(p, s); });
}

template <class Op>
void add_cases_of_both(Catalog& catalog, const std::string& name) {
  for (const int64_t tokens : {0, 1, 2, 3, 77}) {
    add_recurrence(catalog, text(name, "/", tokens, "_tokens"), Op{}, {.tokens = tokens});
  }
  add_recurrence(catalog, name + "/no_sequences", Op{}, {.count = 0});
  add_recurrence(catalog, name + "/transposed_f16", Op{},
                 {.tokens = 5, .type = kF16, .view = View::Transposed});
  add_recurrence(catalog, name + "/misaligned", Op{}, {.tokens = 5, .view = View::Misaligned});
  catalog.problem(Profile::Hybrid, text("hybrid/", name, "/symbolic"),
                  [](Problem& p) { Op{}.add(p, {.tokens = p.symbol({1, 64}, {64, 1, 9})}); });
  catalog.problem(Profile::Hybrid, text("hybrid/", name, "/symbolic_batch"),
                  [](Problem& p) { Op{}.add(p, {.count = p.symbol({1, 4}, {4, 1})}); });
}

}  // namespace

void add_recurrence_cases(Catalog& catalog) {
  add_cases_of_both<Convolution>(catalog, "convolution");
  add_cases_of_both<LinearAttention>(catalog, "linear_attention");
  const auto convolution = [&](const char* name, const Convolution& op, int64_t tokens) {
    add_recurrence(catalog, text("convolution/", name), op, {.tokens = tokens});
  };
  convolution("bias_and_silu", {.channels = 300, .activates = true}, 11);
  convolution("one_tap", {.taps = 1}, 3);
  convolution("many_channels", {.channels = 1030, .taps = 3}, 2);
  convolution("dilated/short", {.dilation = 3}, 4);
  convolution("dilated/long", {.dilation = 3}, 40);
  const auto attention = [&](const char* name, const LinearAttention& op, int64_t tokens) {
    add_recurrence(catalog, text("linear_attention/", name), op, {.tokens = tokens});
  };
  attention("heads_of_128", {.heads = 8, .key_size = 128, .value_size = 128}, 3);
  attention("odd_sizes", {.groups = 3, .heads = 3, .key_size = 21, .value_size = 37}, 6);
  attention("odd_sizes/long", {.groups = 1, .heads = 2, .key_size = 21, .value_size = 101}, 35);
  attention("interleaved", {.heads = 6, .interleaved = true}, 4);
  attention("forgets", {.log_decays = listed({0, -kInfinity, -0.1, -200, 0})}, 9);
  // A plugin may take many tokens in chunks.
  attention("long/heads_of_128", {.groups = 1, .heads = 1, .key_size = 128, .value_size = 70}, 37);
  attention("long/interleaved", {.heads = 6, .interleaved = true}, 33);
  attention("long/forgets", {.log_decays = listed({0, -0.1, 0, 0, -kInfinity, 0, -0.1, 0, -200, 0, 0})}, 40);
  attention("scan/one_token", {.corrects = false}, 1);
  attention("scan/many_tokens", {.corrects = false}, 70);
  attention("scan/heads_of_256", {.groups = 1, .heads = 1, .key_size = 256, .corrects = false}, 3);
}

}  // namespace tenon::conformance
