// Values: the results of ops, in a graph or on a stream. ops.hpp has the functions that join them.
#pragma once

#include <array>

#include "tenon/stream.h"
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

class Value;

namespace detail {

/// What values belong to: one of the two is set.
struct Owner {
  std::shared_ptr<TenonGraph> graph{};
  std::shared_ptr<TenonStream> stream{};

  TenonValueId id_of(const Value& value) const;
  Value adopt(TenonValueId id) const;
  Value apply(const char* op, std::span<const Value> inputs,
              std::span<const Argument> arguments) const;
};

}  // namespace detail

/// One that is made without arguments is an optional input left out. Copies share one value.
class Value {
 public:
  Value() = default;

  TenonType type() const { return info().type; }
  Dims shape() const {
    const TenonValueInfo value = info();
    return {value.shape, value.shape + value.rank};
  }
  TenonValueId id() const { return held_ ? held_->id : -1; }
  explicit operator bool() const { return static_cast<bool>(held_); }
  const detail::Owner& owner() const {
    if (!held_) {
      throw Error(TENON_INVALID_ARGUMENT, "the value is empty");
    }
    return held_->owner;
  }

  /// A number in this value's graph or stream.
  Value number(double number) const {
    const auto& [graph, stream] = owner();
    TenonValueId made = -1;
    check(stream ? tenon_stream_number(stream.get(), number, &made)
                 : tenon_graph_number(graph.get(), number, &made));
    return owner().adopt(made);
  }

  /// Both are for a stream's value, and run what it needs.
  Tensor tensor() const {
    TenonTensor* made = nullptr;
    check(tenon_stream_evaluate(lazy(), id(), &made));
    return Tensor(made);
  }
  template <class Element>
  std::vector<Element> to_vector() const {
    detail::require_type<Element>(type());
    size_t count = 1;
    for (const Dim size : shape()) {
      count *= size.factor;
    }
    std::vector<Element> elements(count);
    check(tenon_stream_read(lazy(), id(), elements.data(), count * sizeof(Element)));
    return elements;
  }

  friend struct detail::Owner;

 private:
  struct Held {
    Held(detail::Owner its_owner, TenonValueId its_id) : owner(std::move(its_owner)), id(its_id) {}
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held() {
      if (owner.stream) {
        tenon_stream_drop(owner.stream.get(), id);
      }
    }

    detail::Owner owner;
    TenonValueId id;
  };

  TenonStream* lazy() const {
    if (!owner().stream) {
      throw Error(TENON_INVALID_ARGUMENT,
                  "a graph's value has no data: make it an output, and run the graph");
    }
    return owner().stream.get();
  }
  TenonValueInfo info() const {
    const auto& [graph, stream] = owner();
    TenonValueInfo value{};
    value.size = sizeof value;
    check(stream ? tenon_stream_value_info(stream.get(), id(), &value)
                 : tenon_graph_value_info(graph.get(), id(), &value));
    return value;
  }

  std::shared_ptr<const Held> held_;
};

namespace detail {

inline TenonValueId Owner::id_of(const Value& value) const {
  if (value && (value.owner().graph != graph || value.owner().stream != stream)) {
    throw Error(TENON_INVALID_ARGUMENT, "a value belongs to another graph or stream");
  }
  return value.id();
}

inline Value Owner::adopt(TenonValueId id) const {
  Value value;
  value.held_ = std::make_shared<const Value::Held>(*this, id);
  return value;
}

inline std::vector<TenonArgument> in_c(std::span<const Argument> arguments) {
  static_assert(sizeof(Dim) == sizeof(TenonDim));
  std::vector<TenonArgument> named;
  named.reserve(arguments.size());
  for (const Argument& each : arguments) {
    named.push_back(
        {sizeof(TenonArgument), count(each.list), each.name, each.list.data(), each.real});
  }
  return named;
}

inline Value Owner::apply(const char* op, std::span<const Value> inputs,
                          std::span<const Argument> arguments) const {
  std::array<TenonValueId, 8> few{};
  std::vector<TenonValueId> many(inputs.size() > few.size() ? inputs.size() : 0);
  TenonValueId* ids = many.empty() ? few.data() : many.data();
  for (size_t i = 0; i < inputs.size(); ++i) {
    ids[i] = id_of(inputs[i]);
  }
  const std::vector<TenonArgument> named = in_c(arguments);
  TenonValueId made = -1;
  check(stream ? tenon_stream_apply(stream.get(), op, ids, count(inputs), named.data(),
                                    count(named), sizeof(TenonArgument), &made)
               : tenon_graph_apply(graph.get(), op, ids, count(inputs), named.data(), count(named),
                                   sizeof(TenonArgument), &made));
  return adopt(made);
}

}  // namespace detail
}  // namespace tenon
