// The rule of abi/scheme.h as maps and reductions, for a device that declines QUANTIZE.
#include <cmath>

#include "graph/ops.hpp"
#include "graph/small_floats.hpp"
#include "tenon/sdk/scheme.hpp"

namespace tenon::core {
namespace {

using sdk::Term;

/// A scale as later steps use it, and what its storage takes.
Terms stored_scale(Term scale, TenonType type) {
  const float largest = sdk::largest_value(type);
  const Term bounded = minimum(maximum(scale, -largest), largest);
  if (type == TENON_TYPE_E8M0) {
    const Term bits = bits_of_value(bounded, type);
    return {value_of_bits(bits, type), bits};
  }
  const Term rounded = narrow(bounded, type);
  const Term value = select(equal(rounded, 0), rounded.constant(0), rounded);
  return {value, value};
}

Term quotient_or_zero(Term a, Term b) { return select(equal(b, 0), a.constant(0), a / b); }

class Quantizer {
 public:
  Quantizer(Graph& graph, const Node& node)
      : graph_(graph),
        target_(node.outputs[0].storage),
        scheme_(*graph[node.outputs[0]].scheme),
        rule_(sdk::QuantizeRule::of(scheme_)),
        top_(sdk::largest_value(rule_.value_type)) {
    const View& x = node.inputs[0];
    Dims padded = x.shape;
    padded.back() = sdk::round_up(x.size(-1).factor, scheme_.block);
    const View rows = with_zeros_behind(x, padded, TENON_TYPE_F32);
    padded.back().factor /= scheme_.block;
    count_ = graph.symbols.product(padded);
    blocks_ = reshape(graph, rows, {count_, scheme_.block});
  }

  void run() {
    const View step = block_steps(tensor_step());
    write_codes(map(TENON_TYPE_I32, {blocks_, step},
                    [&](const Terms& in) { return code_of(quotient_or_zero(in[0], in[1])); }));
  }

 private:
  View map(TenonType type, const std::vector<View>& inputs,
           const std::function<Term(const Terms&)>& body) {
    return map_into(graph_, {graph_.temporary(type, inputs[0].shape)}, inputs,
                    [&](auto&, const Terms& in) { return Terms{body(in)}; });
  }

  View with_zeros_behind(const View& x, const Dims& shape, TenonType type) {
    if (shape == x.shape) {
      return x;
    }
    View all = graph_.temporary(type, shape);
    copy_into(graph_, all, graph_.add({.kind = Storage::Kind::Number}));
    copy_into(graph_, {all.storage, x.shape, all.strides}, x);
    return all;
  }

  View peaks(const View& rows) {
    const View finite = map(TENON_TYPE_F32, {rows}, [](const Terms& x) {
      return select(apply(TENON_IR_ABS, x[0]) < INFINITY, x[0], x[0].constant(0));
    });
    return map(TENON_TYPE_F32,
               {reduce(graph_, TENON_REDUCE_MAXIMUM, finite, TENON_TYPE_F32),
                reduce(graph_, TENON_REDUCE_MINIMUM, finite, TENON_TYPE_F32)},
               [](const Terms& in) { return select(in[0] >= -in[1], maximum(in[0], 0), in[1]); });
  }

  Term ideal_scale(Term peak, TenonType type) const {
    return rule_.full_range && type != TENON_TYPE_E8M0 ? peak / -(top_ + 1)
                                                       : apply(TENON_IR_ABS, peak) / top_;
  }

  View tensor_step() {
    const TenonType type = scheme_.tensor_scale_type;
    if (type == TENON_TYPE_NONE) {
      return graph_.add({.kind = Storage::Kind::Number, .number = 1});
    }
    const View peak =
        peaks(reshape(graph_, blocks_, {1, graph_.symbols.multiply(count_, scheme_.block)}));
    return map_into(graph_, {graph_.temporary(TENON_TYPE_F32, {1, 1}), part(2, {1, 1})}, {peak},
                    [&](auto&, const Terms& in) {
                      const Term whole = apply(TENON_IR_ABS, in[0]) / top_;
                      const TenonType below = scheme_.scale_type;
                      return stored_scale(below == TENON_TYPE_NONE ? ideal_scale(in[0], type)
                                          : below == TENON_TYPE_F8_E4M3
                                              ? whole / sdk::largest_value(below)
                                              : whole,
                                          type);
                    });
  }

  View block_steps(const View& above) {
    if (rule_.scale_type == TENON_TYPE_NONE) {
      return above;
    }
    const bool inside = scheme_.format != TENON_FORMAT_SCALED;
    std::vector<View> outputs{graph_.temporary(TENON_TYPE_F32, {count_, 1}),
                              inside ? bytes(0, 1) : part(1, {count_, 1})};
    outputs.insert(outputs.end(), inside ? 1 : 0, bytes(1, 1));
    return map_into(graph_, outputs, {peaks(blocks_), above}, [&](auto&, const Terms& in) {
      const Terms scale = stored_scale(
          quotient_or_zero(ideal_scale(in[0], rule_.scale_type), in[1]), rule_.scale_type);
      if (!inside) {
        return Terms{scale[0] * in[1], scale[1]};
      }
      const Term bits = bits_of_value(scale[0], TENON_TYPE_F16);
      return Terms{scale[0], bits, bits >> 8};
    });
  }

  Term code_of(Term quotient) const {
    const Term clamped =
        select(equal(quotient, quotient),
               minimum(maximum(quotient, rule_.full_range ? -top_ - 1 : -top_), top_),
               quotient.constant(0));
    const sdk::TypeInfo& info = sdk::type_info(rule_.value_type);
    if (info.compute_type == TENON_TYPE_F32) {
      return bits_of_value(clamped, rule_.value_type);
    }
    const Term code = cast(apply(TENON_IR_ROUND, clamped), TENON_TYPE_I32) & ((1 << info.bits) - 1);
    return scheme_.format == TENON_FORMAT_Q4_0 ? code ^ 8 : code;
  }

  /// A byte of Q4_0 holds a code from each half of its block, and any other byte holds neighbours.
  void write_codes(const View& codes) {
    const int bits = sdk::type_info(rule_.value_type).bits;
    const int each = 8 / bits;
    const int64_t length = sdk::divide_up(scheme_.block, each);
    const View all = with_zeros_behind(codes, {count_, length * each}, TENON_TYPE_I32);
    const bool halves = scheme_.format == TENON_FORMAT_Q4_0;
    std::vector<View> shares;
    shares.reserve(each);
    for (int i = 0; i < each; ++i) {
      shares.push_back({all.storage,
                        {count_, length},
                        {all.strides[0], halves ? 1 : each},
                        halves ? i * length : i});
    }
    map_into(graph_, {bytes(scheme_.block_bytes - length, length)}, shares,
             [&](auto&, const Terms& in) {
               Term byte = in[0];
               for (int i = 1; i < each; ++i) {
                 byte = byte | in[i] << (i * bits);
               }
               return Terms{byte};
             });
  }

  View part(size_t number, const Dims& shape) {
    return reshape(graph_, part_view(graph_, target_, number), shape);
  }
  /// The same bytes of each block.
  View bytes(int64_t first, int64_t length) {
    return {graph_.storages[target_].parts[0], {count_, length}, {scheme_.block_bytes, 1}, first};
  }

  Graph& graph_;
  StorageId target_;
  sdk::Scheme scheme_;
  sdk::QuantizeRule rule_;
  float top_;
  Dim count_;
  View blocks_;
};

}  // namespace

bool decompose_quantize(Graph& graph, const Node& node) {
  Quantizer(graph, node).run();
  return true;
}

}  // namespace tenon::core
