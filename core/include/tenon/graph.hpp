// Graphs and their values. ops.hpp has the functions that join them.
#pragma once

#include "tenon/tensor.hpp"

namespace tenon {

/// An integer, or a multiple of a symbol.
struct Dim : TenonDim {
  Dim(int64_t constant) : TenonDim{constant, -1} {}  // NOLINT(google-explicit-constructor)
  Dim(TenonDim dim) : TenonDim(dim) {}               // NOLINT(google-explicit-constructor)
};
using Dims = std::vector<Dim>;

/// A named argument of an op.
struct Argument {
  const char* name;
  Dims list{};
  double real = 0;
};

/// A value of a graph. One that is made without arguments is an optional input left out.
class Value {
 public:
  Value() = default;
  Value(std::shared_ptr<TenonGraph> graph, TenonValueId id) : graph_(std::move(graph)), id_(id) {}

  TenonType type() const { return info().type; }
  Dims shape() const {
    const TenonValueInfo value = info();
    return {value.shape, value.shape + value.rank};
  }
  TenonValueId id() const { return id_; }
  explicit operator bool() const { return id_ >= 0; }

  /// A number in this value's graph.
  Value number(double number) const {
    TenonValueId id = -1;
    check(tenon_graph_number(graph_.get(), number, &id));
    return {graph_, id};
  }

  friend class Graph;

 private:
  TenonValueInfo info() const {
    TenonValueInfo value{};
    value.size = sizeof value;
    check(tenon_graph_value_info(graph_.get(), id_, &value));
    return value;
  }

  std::shared_ptr<TenonGraph> graph_;
  TenonValueId id_ = -1;
};

class Graph {
 public:
  Graph() : handle_(detail::make(tenon_graph_release, tenon_graph_create)) {}

  Dim symbol(const std::string& name, int64_t minimum, int64_t maximum) const {
    TenonDim size{};
    check(tenon_graph_symbol(get(), name.c_str(), minimum, maximum, &size));
    return size;
  }
  Value input(const std::string& name, TenonType type, const Dims& shape) const {
    const std::vector<TenonDim> sizes(shape.begin(), shape.end());
    return add(tenon_graph_input, name.c_str(), type, sizes.data(), detail::count(sizes));
  }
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
  };
  Value constant(const std::string& name, const Constant& c) const {
    using Owner = std::shared_ptr<const void>;
    const TenonConstant constant{
        sizeof constant,        c.type,
        detail::count(c.shape), 0,
        c.shape.data(),         c.scheme,
        c.data.data(),          c.data.size(),
        c.scales.data(),        c.scales.size(),
        c.tensor_scale,         [](void* owner) { delete static_cast<Owner*>(owner); },
        new Owner(c.owner)};
    return add(tenon_graph_constant, name.c_str(), &constant);
  }
  template <class Element>
  Value constant(const std::string& name, const Shape& shape, std::vector<Element> elements) const {
    const auto kept = std::make_shared<std::vector<Element>>(std::move(elements));
    return constant(name, {type_of<Element>(), shape, std::as_bytes(std::span(*kept)), kept});
  }

  Value apply(const char* op, const std::vector<Value>& inputs,
              const std::vector<Argument>& arguments = {}) const {
    std::vector<TenonValueId> ids;
    ids.reserve(inputs.size());
    for (const Value& input : inputs) {
      ids.push_back(id_of(input));
    }
    std::vector<std::vector<TenonDim>> lists;
    std::vector<TenonArgument> named;
    for (const Argument& each : arguments) {
      const auto& list = lists.emplace_back(each.list.begin(), each.list.end());
      named.push_back(
          {sizeof(TenonArgument), detail::count(list), each.name, list.data(), each.real});
    }
    return add(tenon_graph_apply, op, ids.data(), detail::count(ids), named.data(),
               detail::count(named), uint32_t{sizeof(TenonArgument)});
  }
  void output(const std::string& name, const Value& value) const {
    check(tenon_graph_output(get(), name.c_str(), id_of(value)));
  }

  /// To and from the C API's values.
  TenonValueId id_of(const Value& value) const {
    if (value && value.graph_ != handle_) {
      throw Error(TENON_INVALID_ARGUMENT, "a value belongs to another graph");
    }
    return value.id();
  }
  Value value(TenonValueId id) const { return {handle_, id}; }
  /// The graph that a value belongs to.
  static Graph of(const Value& value) { return Graph(value.graph_); }
  TenonGraph* get() const { return handle_.get(); }

 private:
  explicit Graph(std::shared_ptr<TenonGraph> handle) : handle_(std::move(handle)) {}

  template <class Add, class... Arguments>
  Value add(Add function, Arguments... arguments) const {
    TenonValueId id = -1;
    check(function(get(), arguments..., &id));
    return {handle_, id};
  }

  std::shared_ptr<TenonGraph> handle_;
};

}  // namespace tenon
