// What a stream remembers of each op that it has met, so that it need not build the op again to
// know its result.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "graph/ops.hpp"
#include "tenon/tenon.h"

namespace tenon::core {

/// All of a value but its memory: a storage's type and shape, and a view of it. Equal ones are one
/// object.
struct Kind {
  Storage storage;
  View view;
  TenonValueInfo info;
  bool is_dense;  // and plain: its memory is a tensor

  bool is_number() const { return storage.kind == Storage::Kind::Number; }
  View seen_in(StorageId id) const { return {id, view.shape, view.strides, view.offset}; }
};

/// An op with its arguments, on operands of certain kinds.
struct Recipe {
  std::string op;
  std::map<std::string, Argument, std::less<>> arguments;
  std::vector<const Kind*> inputs;  // null where one is left out
  /// Those inputs that are numbers, and must be whole ones of a type.
  std::vector<std::pair<size_t, TenonType>> whole_numbers{};
  const Kind* result = nullptr;
  int32_t viewed = kNone;  // the input of which the result is only a view
  bool light = true;       // it can join the launch before or after it
};

/// Adds the storage of a value to a graph: as inputs, or as a number in a slot.
StorageId add_operand(Graph& graph, const Kind& kind, int32_t slot, double number);

class Recipes {
 public:
  const Kind* kind_of(Graph& graph, const View& view);
  const Kind* dense(TenonType type, const std::vector<int64_t>& shape);
  const Kind* number();
  /// Throws the op's error, if it has one with these inputs and numbers.
  const Recipe& find(std::string_view op, std::span<const TenonArgument> arguments,
                     std::span<const Kind* const> inputs, std::span<const double> numbers);

  size_t size() const { return recipes_.size() + kinds_.size(); }
  /// Forgets every recipe, and every kind but these.
  void keep_only(const std::unordered_set<const Kind*>& kinds);

 private:
  Recipe build(std::string_view op, std::span<const TenonArgument> arguments,
               std::span<const Kind* const> inputs, std::span<const double> numbers);

  std::unordered_map<std::string, Kind> kinds_;
  std::unordered_map<std::string, Recipe> recipes_;
  const Kind* number_ = nullptr;
  std::string key_;
};

}  // namespace tenon::core
