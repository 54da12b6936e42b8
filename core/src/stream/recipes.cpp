#include "stream/recipes.hpp"

#include <algorithm>

#include "fusion/fusion.hpp"

namespace tenon::core {
namespace {

template <class Element>
void append(std::string& key, std::span<const Element> elements) {
  key.append(reinterpret_cast<const char*>(elements.data()), elements.size_bytes());
}

}  // namespace

StorageId add_operand(Graph& graph, const Kind& kind, int32_t slot, double number) {
  Storage storage = kind.storage;
  storage.slot = slot;
  storage.number = number;
  const View view = storage.scheme ? graph.add_quantized(storage) : graph.add(storage);
  graph.each_storage({&view, 1}, [&](StorageId id) {
    if (graph.storages[id].kind == Storage::Kind::Input) {
      graph.inputs.push_back(id);
    }
  });
  return view.storage;
}

const Kind* Recipes::kind_of(Graph& graph, const View& view) {
  const Storage& stored = graph[view];
  const bool is_number = stored.kind == Storage::Kind::Number;
  const auto [entry, fresh] = kinds_.try_emplace(
      text(graph.describe({view.storage, stored.shape}), graph.symbols.describe(view.shape),
           graph.symbols.describe(view.strides), view.offset));
  Kind& kind = entry->second;
  if (fresh) {
    kind = {{.kind = is_number ? stored.kind : Storage::Kind::Input,
             .type = stored.type,
             .shape = stored.shape,
             .scheme = stored.scheme},
            view,
            value_info(graph, view),
            !is_number && !stored.scheme && graph.is_whole(view)};
  }
  return &kind;
}

const Kind* Recipes::dense(TenonType type, const std::vector<int64_t>& shape) {
  Graph graph;
  return kind_of(graph, graph.temporary(type, {shape.begin(), shape.end()}));
}

const Kind* Recipes::number() {
  if (number_ == nullptr) {
    Graph graph;
    number_ = kind_of(graph, graph.add({.kind = Storage::Kind::Number}));
  }
  return number_;
}

Recipe Recipes::build(std::string_view op, std::span<const TenonArgument> arguments,
                      std::span<const Kind* const> inputs, std::span<const double> numbers) {
  Graph graph;
  Call call{graph, {}, arguments_of(graph, arguments)};
  for (int32_t i = 0; i < std::ssize(inputs); ++i) {
    call.inputs.push_back(inputs[i] != nullptr
                              ? inputs[i]->seen_in(add_operand(graph, *inputs[i], i, numbers[i]))
                              : View{});
  }
  const View result = apply_op(op, call)[0];
  Recipe recipe{std::string(op), call.arguments, {inputs.begin(), inputs.end()}};
  recipe.result = kind_of(graph, result);
  const auto viewed = std::ranges::find(call.inputs, result.storage, &View::storage);
  recipe.viewed =
      viewed != call.inputs.end() ? static_cast<int32_t>(viewed - call.inputs.begin()) : kNone;
  recipe.light = std::ranges::all_of(
      graph.nodes, [](const Node& node) { return node.op == TENON_OP_MAP || is_row_op(node.op); });
  for (const Scalar& scalar : graph.scalars) {
    if (scalar.type != TENON_TYPE_F32) {
      recipe.whole_numbers.emplace_back(scalar.slot, scalar.type);
    }
  }
  return recipe;
}

const Recipe& Recipes::find(std::string_view op, std::span<const TenonArgument> arguments,
                            std::span<const Kind* const> inputs, std::span<const double> numbers) {
  key_.assign(op).push_back('\0');
  const std::array counts{inputs.size(), arguments.size()};
  append<size_t>(key_, counts);
  append(key_, inputs);
  for (const TenonArgument& each : arguments) {
    require(each.name != nullptr && (each.list != nullptr || each.count == 0),
            "an argument's name or list is NULL");
    key_.append(each.name).push_back('\0');
    const std::array values{each.real, static_cast<double>(each.count)};
    append<double>(key_, values);
    append(key_, std::span(each.list, each.count));
  }
  const auto known = recipes_.find(key_);
  if (known == recipes_.end()) {
    return recipes_.emplace(key_, build(op, arguments, inputs, numbers)).first->second;
  }
  for (const auto& [input, type] : known->second.whole_numbers) {
    if (!number_fits(numbers[input], type)) {
      build(op, arguments, inputs, numbers);  // for its error
    }
  }
  return known->second;
}

void Recipes::keep_only(const std::unordered_set<const Kind*>& kinds) {
  recipes_.clear();
  std::erase_if(kinds_, [&](const auto& each) {
    return !kinds.contains(&each.second) && &each.second != number_;
  });
}

}  // namespace tenon::core
