// Graphs. ops.hpp has the functions that join their values.
#pragma once

#include <algorithm>

#include "tenon/value.hpp"

namespace tenon {

class Graph {
 public:
  Graph() : owner_{detail::make(tenon_graph_release, tenon_graph_create)} {}

  Dim symbol(const std::string& name, int64_t minimum, int64_t maximum) const {
    TenonDim size{};
    check(tenon_graph_symbol(get(), name.c_str(), minimum, maximum, &size));
    return size;
  }
  /// As tenon_graph_size: `size("add", past, tokens)`.
  Dim size(const char* op, Dim a, Dim b) const {
    TenonDim derived{};
    check(tenon_graph_size(get(), op, a, b, &derived));
    return derived;
  }
  Value input(const std::string& name, TenonType type, const Dims& shape) const {
    const std::vector<TenonDim> sizes(shape.begin(), shape.end());
    return add(tenon_graph_input, name.c_str(), type, sizes.data(), detail::count(sizes));
  }
  /// It takes the type of the other inputs of an element-wise op.
  Value number(double literal) const { return add(tenon_graph_number, literal); }
  Value state(const std::string& name, TenonType type, const Shape& shape) const {
    return add(tenon_graph_state, name.c_str(), type, shape.data(), detail::count(shape));
  }

  /// A constant over memory that `owner` keeps alive. The other members are as in TenonConstant.
  struct Constant {
    TenonType type = TENON_TYPE_F32;
    Shape shape;
    std::span<const std::byte> data;
    std::shared_ptr<const void> owner{};
    const TenonScheme* scheme = nullptr;
    std::span<const std::byte> scales{};
    const void* tensor_scale = nullptr;
    std::string key{};
    bool immutable = false;
    bool mapped = false;
  };
  Value constant(const std::string& name, const Constant& c) const {
    const TenonConstant constant{sizeof constant,
                                 c.type,
                                 detail::count(c.shape),
                                 0,
                                 c.shape.data(),
                                 c.scheme,
                                 c.data.data(),
                                 c.data.size(),
                                 c.scales.data(),
                                 c.scales.size(),
                                 c.tensor_scale,
                                 detail::release_owner,
                                 new std::shared_ptr<const void>(c.owner),
                                 c.key.c_str(),
                                 c.immutable ? 1U : 0U,
                                 c.mapped ? 1U : 0U};
    return add(tenon_graph_constant, name.c_str(), &constant);
  }
  template <class Element>
  Value constant(const std::string& name, const Shape& shape, std::vector<Element> elements,
                 const std::string& key = "") const {
    const auto kept = std::make_shared<std::vector<Element>>(std::move(elements));
    return constant(name, {.type = type_of<Element>(),
                           .shape = shape,
                           .data = std::as_bytes(std::span(*kept)),
                           .owner = kept,
                           .key = key,
                           .immutable = true});
  }

  Value apply(const char* op, const std::vector<Value>& inputs,
              const std::vector<Argument>& arguments = {}) const {
    return owner_.apply(op, inputs, arguments);
  }
  /// For an op that has `count` results.
  std::vector<Value> apply_several(const char* op, const std::vector<Value>& inputs,
                                   const std::vector<Argument>& arguments, size_t count) const {
    std::vector<TenonValueId> ids;
    std::ranges::transform(inputs, std::back_inserter(ids),
                           [&](const Value& x) { return id_of(x); });
    const std::vector<TenonArgument> named = detail::in_c(arguments);
    std::vector<TenonValueId> made(count);
    check(tenon_graph_apply_several(get(), op, ids.data(), detail::count(ids), named.data(),
                                    detail::count(named), sizeof(TenonArgument), made.data(),
                                    detail::count(made)));
    std::vector<Value> results;
    std::ranges::transform(made, std::back_inserter(results),
                           [&](TenonValueId id) { return value(id); });
    return results;
  }
  void output(const std::string& name, const Value& value) const {
    check(tenon_graph_output(get(), name.c_str(), id_of(value)));
  }

  struct Opportunity {
    std::string pattern;
    Value producer;
    Value consumer;
  };
  std::vector<Opportunity> opportunities() const {
    std::vector<Opportunity> found;
    detail::with_sink<TenonOpportunity>(
        [&](const TenonOpportunity& each) {
          found.push_back({each.pattern, value(each.producer), value(each.consumer)});
        },
        tenon_graph_opportunities, get());
    return found;
  }

  /// To and from the C API's values.
  TenonValueId id_of(const Value& value) const { return owner_.id_of(value); }
  Value value(TenonValueId id) const { return owner_.adopt(id); }
  /// The graph that a value belongs to.
  static Graph of(const Value& value) { return Graph(detail::Owner{value.owner().graph}); }
  TenonGraph* get() const { return owner_.graph.get(); }

 private:
  explicit Graph(detail::Owner owner) : owner_(std::move(owner)) {}

  template <class Add, class... Arguments>
  Value add(Add function, Arguments... arguments) const {
    TenonValueId id = -1;
    check(function(get(), arguments..., &id));
    return value(id);
  }

  detail::Owner owner_;
};

}  // namespace tenon
