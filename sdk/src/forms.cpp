#include "tenon/sdk/forms.hpp"

#include <algorithm>

#include "tenon/sdk/error.hpp"

namespace tenon::sdk {
namespace {

bool is_norm(const Node* node) {
  return node != nullptr && (node->op == TENON_OP_RMS_NORM || node->op == TENON_OP_LAYER_NORM);
}

bool is_row_op(const Node& node) {
  return is_norm(&node) || node.op == TENON_OP_REDUCE || node.op == TENON_OP_SOFTMAX;
}

bool turn_alike(const Node& a, const Node& b) {
  return a.inputs[1] == b.inputs[1] && a.inputs[2] == b.inputs[2] &&
         a.integer(TENON_ATTRIBUTE_INTERLEAVED) == b.integer(TENON_ATTRIBUTE_INTERLEAVED);
}

/// Takes a request's nodes one by one into a form, and checks that none is left.
class Matcher {
 public:
  explicit Matcher(const Request& request) : request_(request) {}

  RowForm rows(const Node& anchor) {
    RowForm form{.before = take_before(anchor.inputs[0]), .anchor = &anchor};
    take(anchor, std::span(anchor.inputs).first(1));
    form.after = take_reader(TENON_OP_MAP, anchor.outputs);
    return form;
  }

  MatmulForm products(const Node& first) {
    MatmulForm form;
    form.left = first.inputs[0];
    if (const Node* source = writer(form.left); is_norm(source)) {
      form.norm = source;
      take(*source, std::span(source->inputs).first(1));
    }
    form.before = take_before(form.norm != nullptr ? form.norm->inputs[0] : form.left);
    for (const Node& node : request_.nodes) {
      if (node.op == TENON_OP_MATMUL && !taken(node)) {
        form.projections.push_back(projection(node, form.left));
      }
    }
    const Projection& one = form.projections[0];
    const bool plain = form.norm == nullptr && form.projections.size() == 1 &&
                       one.products.size() == 1 && one.rope == nullptr && one.scatter == nullptr;
    const Value& left = request_.values[form.left];
    expect(plain || (left.rank() == 2 && left.type != TENON_TYPE_I8));
    return form;
  }

  EpilogueForm epilogue(const Node& first) {
    EpilogueForm form{.anchors = {&first}};
    std::vector<int32_t> passed{first.outputs[0]};
    take(first, {});
    if (request_.nodes.size() == 3) {
      const Node& second = request_.nodes[1];
      expect(first.op == TENON_OP_INDEXED_MATMUL && second.op == first.op &&
             second.inputs[0] == first.inputs[0] && second.inputs[2] == first.inputs[2] &&
             request_.values[second.inputs[1]].shape == request_.values[first.inputs[1]].shape &&
             reader(TENON_OP_MAP, second.outputs[0]) != nullptr);
      take(second, {});
      form.anchors.push_back(&second);
      passed.push_back(second.outputs[0]);
    }
    form.after = take_reader(TENON_OP_MAP, passed);
    return form;
  }

  HeadsForm heads() {
    HeadsForm form;
    const Node* first_rope = nullptr;
    for (const Node& node : request_.nodes) {
      if (node.op != TENON_OP_RMS_NORM) {
        continue;
      }
      const Value& x = request_.values[node.inputs[0]];
      const Value& first = request_.values[request_.nodes[0].inputs[0]];
      expect(x.rank() == 3 && first.rank() == 3 && x.size(0) == first.size(0) &&
             x.size(1).constant() && x.size(2).constant() && x.size(2) == first.size(2));
      take(node, {});
      const Node* rope = take_reader(TENON_OP_ROPE, node.outputs);
      const Node* scatter = take_reader(TENON_OP_SCATTER, (rope != nullptr ? *rope : node).outputs);
      expect(rope != nullptr || scatter != nullptr);
      first_rope = first_rope != nullptr ? first_rope : rope;
      expect(rope == nullptr || turn_alike(*rope, *first_rope));
      form.chains.push_back({&node, rope, scatter});
    }
    return form;
  }

  TopKForm top_k(const Node& node) {
    take(node, {});
    return {&node, take_reader(TENON_OP_SOFTMAX, std::span(node.outputs).first(1))};
  }

  void finish() const { expect(taken_.size() == request_.nodes.size()); }

  static void expect(bool holds) {
    if (!holds) {
      decline("these ops do not fuse into a form that the plugin knows");
    }
  }

 private:
  bool taken(const Node& node) const { return std::ranges::count(taken_, &node) > 0; }

  const Node* writer(int32_t value) const {
    const auto found = std::ranges::find_if(request_.nodes, [&](const Node& node) {
      return std::ranges::count(node.outputs, value) > 0;
    });
    return found == request_.nodes.end() ? nullptr : &*found;
  }

  const Node* reader(TenonOp op, int32_t value) const {
    const auto found = std::ranges::find_if(request_.nodes, [&](const Node& node) {
      const auto inputs = std::span(node.inputs).first(op == TENON_OP_MAP ? node.inputs.size() : 1);
      return node.op == op && std::ranges::count(inputs, value) > 0;
    });
    return found == request_.nodes.end() ? nullptr : &*found;
  }

  /// Of what the request computes, the node may read only `passed`.
  void take(const Node& node, std::span<const int32_t> passed) {
    expect(!taken(node));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool may_pass = i == 0 || node.op == TENON_OP_MAP;
      expect(writer(node.inputs[i]) == nullptr ||
             (may_pass && std::ranges::count(passed, node.inputs[i]) > 0));
    }
    taken_.push_back(&node);
  }

  const Node* take_reader(TenonOp op, std::span<const int32_t> passed) {
    const Node* node = reader(op, passed[0]);
    if (node != nullptr) {
      take(*node, passed);
    }
    return node;
  }

  const Node* take_before(int32_t value) {
    const Node* node = writer(value);
    if (node != nullptr) {
      expect(node->op == TENON_OP_MAP);
      take(*node, {});
      for (const int32_t output : node->outputs) {
        expect(output == value || !request_.values[output].internal());
      }
    }
    return node;
  }

  Projection projection(const Node& first, int32_t left) {
    Projection chain{.products = {&first}};
    if (const Node* after = reader(TENON_OP_MAP, first.outputs[0])) {
      for (const int32_t input : after->inputs) {
        const Node* other = writer(input);
        if (other != nullptr && other->op == TENON_OP_MATMUL &&
            std::ranges::count(chain.products, other) == 0) {
          chain.products.push_back(other);
        }
      }
    }
    expect(chain.products.size() <= 2);
    std::vector<int32_t> passed;
    for (const Node* product : chain.products) {
      expect(product->inputs[0] == left);
      take(*product, {&left, 1});
      passed.push_back(product->outputs[0]);
    }
    chain.after = take_reader(TENON_OP_MAP, passed);
    passed = chain.after != nullptr ? chain.after->outputs : passed;
    if (passed.size() == 1) {
      chain.rope = take_reader(TENON_OP_ROPE, passed);
      passed = chain.rope != nullptr ? chain.rope->outputs : passed;
      chain.scatter = take_reader(TENON_OP_SCATTER, passed);
    }
    return chain;
  }

  const Request& request_;
  std::vector<const Node*> taken_;
};

Form match(const Request& request, Matcher& matcher) {
  Matcher::expect(!request.nodes.empty());
  const Node& first = request.nodes[0];
  if (takes_epilogue(first.op)) {
    return matcher.epilogue(first);
  }
  if (first.op == TENON_OP_TOP_K) {
    return matcher.top_k(first);
  }
  if (const auto product = std::ranges::find(request.nodes, TenonOp{TENON_OP_MATMUL}, &Node::op);
      product != request.nodes.end()) {
    return matcher.products(*product);
  }
  if (const TenonOp last = request.nodes.back().op;
      first.op == TENON_OP_RMS_NORM && (last == TENON_OP_ROPE || last == TENON_OP_SCATTER)) {
    return matcher.heads();
  }
  if (const auto anchor = std::ranges::find_if(request.nodes, is_row_op);
      anchor != request.nodes.end()) {
    return matcher.rows(*anchor);
  }
  Matcher::expect(first.op != TENON_OP_ROPE || request.values[first.inputs[0]].rank() == 2);
  return SingleForm{&first};
}

}  // namespace

Form classify(const Request& request) {
  Matcher matcher(request);
  Form form = match(request, matcher);
  if (std::holds_alternative<SingleForm>(form)) {
    Matcher::expect(request.nodes.size() == 1);
  } else {
    matcher.finish();
  }
  return form;
}

}  // namespace tenon::sdk
