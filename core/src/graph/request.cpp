#include "graph/request.hpp"

#include <algorithm>
#include <numeric>

#include "support/error.hpp"
#include "tenon/abi/program.h"

namespace tenon::core {
namespace {

/// One value of the request.
struct Entry {
  View view;
  bool internal = false;
  const Node* writer = nullptr;
  std::vector<const Node*> readers{};
  int32_t alias = kNone;
};

class Builder {
 public:
  explicit Builder(const Graph& graph) : graph_(graph) {}

  bool add(const Node& node, const std::function<bool(StorageId)>& is_internal) {
    sdk::Node added{node.op, {}, {}, node.attributes, node.expression, node.source};
    // Source text knows the symbols by the order of their declaration.
    for (const int64_t declared :
         sees_symbols(node) ? graph_.symbols.declared() : std::vector<int64_t>()) {
      symbol(declared);
    }
    for (const View& view : node.inputs) {
      added.inputs.push_back(view ? read(node, view) : kNone);
    }
    for (const View& view : node.outputs) {
      added.outputs.push_back(write(node, view, is_internal(view.storage)));
    }
    if (graph_.padding) {
      replace_symbols(added);
    }
    for (sdk::Instruction& instruction : added.expression.instructions) {
      if (instruction.opcode == TENON_IR_SYMBOL) {
        instruction.immediate = symbol(instruction.immediate);
      }
    }
    if (const int64_t number = added.integer(TENON_ATTRIBUTE_COUNT_SYMBOL); number != 0) {
      added.attributes[TENON_ATTRIBUTE_COUNT_SYMBOL].integer = symbol(number - 1) + 1;
    }
    result_.request.nodes.push_back(std::move(added));
    return sound_;
  }

  GraphRequest finish() {
    std::vector<int32_t> number(entries_.size());
    sdk::Request& request = result_.request;
    for (const bool internal : {false, true}) {
      for (size_t i = 0; i < entries_.size(); ++i) {
        if (entries_[i].internal == internal) {
          number[i] = static_cast<int32_t>(request.values.size());
          request.values.push_back(value_of(entries_[i]));
          request.values.back().alias =
              entries_[i].alias == kNone ? kNone : number[entries_[i].alias];
          if (!internal) {
            result_.operands.push_back(entries_[i].view);
          }
        }
      }
    }
    for (sdk::Node& node : request.nodes) {
      for (std::vector<int32_t>* list : {&node.inputs, &node.outputs}) {
        std::ranges::transform(*list, list->begin(),
                               [&](int32_t i) { return i == kNone ? i : number[i]; });
      }
    }
    request.precision = graph_.precision;
    return std::move(result_);
  }

 private:
  bool sees_symbols(const Node& node) const {
    return node.source &&
           (!graph_.padding || node.source->body.find("symbol") != std::string::npos);
  }

  void replace_symbols(sdk::Node& node) const {
    for (sdk::Instruction& instruction : node.expression.instructions) {
      if (instruction.opcode == TENON_IR_SYMBOL) {
        instruction.opcode = TENON_IR_CONSTANT;
        instruction.immediate = graph_.symbols.largest({1, instruction.immediate});
      }
    }
    if (const int64_t number = node.integer(TENON_ATTRIBUTE_COUNT_SYMBOL); number != 0) {
      int64_t& count = node.attributes[TENON_ATTRIBUTE_COUNT].integer;
      count = graph_.symbols.largest({count, number - 1});
      node.attributes[TENON_ATTRIBUTE_COUNT_SYMBOL].integer = 0;
    }
  }

  bool share_memory(const View& a, const View& b) const {
    bool shared = false;
    graph_.each_storage({&a, 1}, [&](StorageId one) {
      graph_.each_storage({&b, 1}, [&](StorageId other) { shared = shared || one == other; });
    });
    return shared;
  }

  int32_t read(const Node& node, const View& view) {
    for (auto i = static_cast<int32_t>(entries_.size()); i-- > 0;) {
      Entry& entry = entries_[i];
      if (entry.view == view) {
        entry.readers.push_back(&node);
        return i;
      }
      sound_ = sound_ && (entry.writer == nullptr || !share_memory(entry.view, view));
    }
    entries_.push_back({.view = view, .readers = {&node}});
    return static_cast<int32_t>(entries_.size() - 1);
  }

  /// A write may meet only a read of the very same elements, by the MAP that writes them; or
  /// another output of its own node, which the op's builder keeps apart.
  int32_t write(const Node& node, const View& view, bool internal) {
    Entry written{.view = view, .internal = internal, .writer = &node};
    for (int32_t i = 0; i < std::ssize(entries_); ++i) {
      const Entry& entry = entries_[i];
      if (!share_memory(entry.view, view) || entry.writer == &node) {
        continue;
      }
      sound_ = sound_ && entry.view == view && entry.writer == nullptr && node.op == TENON_OP_MAP &&
               std::ranges::count(entry.readers, &node) == std::ssize(entry.readers);
      written.view = entry.view;
      written.alias = i;
    }
    entries_.push_back(std::move(written));
    return static_cast<int32_t>(entries_.size() - 1);
  }

  int64_t symbol(int64_t in_graph) {
    std::vector<int64_t>& known = result_.symbols;
    const auto number = std::ranges::find(known, in_graph) - known.begin();
    if (number == std::ssize(known)) {
      known.push_back(in_graph);
      result_.request.symbols.push_back(graph_.symbols.range(in_graph));
    }
    return number;
  }

  std::vector<Dim> renumbered(const Dims& in_graph) {
    std::vector<Dim> dims(in_graph.begin(), in_graph.end());
    for (Dim& dim : dims) {
      dim = graph_.padding ? graph_.symbols.largest(dim) : dim;
      dim.symbol = dim.constant() ? kNone : symbol(dim.symbol);
    }
    return dims;
  }

  sdk::Value value_of(const Entry& entry) {
    const View& view = entry.view;
    const Storage& storage = graph_[view];
    sdk::Value value{.type = storage.type,
                     .shape = renumbered(view.shape),
                     .strides = renumbered(view.strides),
                     .layout = storage.layout};
    int64_t start = view.offset * sdk::type_bytes(storage.type);
    if (storage.scheme) {
      value.scheme = *storage.scheme;
      start = view.offset / storage.scheme->block * storage.scheme->block_bytes;
    }
    value.alignment = static_cast<uint32_t>(std::gcd(start, int64_t{256}));
    if (entry.internal) {
      value.role = TENON_ROLE_INTERNAL;
      value.type = sdk::compute_type(value.type);
    } else if (storage.kind == Storage::Kind::Constant) {
      value.role = TENON_ROLE_CONSTANT;
    } else if (storage.kind == Storage::Kind::State) {
      value.role = TENON_ROLE_STATE;
    }
    return value;
  }

  const Graph& graph_;
  std::vector<Entry> entries_;
  GraphRequest result_;
  bool sound_ = true;
};

}  // namespace

std::optional<GraphRequest> request_of(const Graph& graph, std::span<const Node> nodes,
                                       const std::function<bool(StorageId)>& is_internal) {
  Builder builder(graph);
  for (const Node& node : nodes) {
    if (!builder.add(node, is_internal)) {
      return std::nullopt;
    }
  }
  return builder.finish();
}

GraphRequest request_of(const Graph& graph, const Node& node) {
  std::optional<GraphRequest> request =
      request_of(graph, {&node, 1}, [](StorageId) { return false; });
  if (!request) {
    fail(TENON_INVALID_ARGUMENT, "it writes memory that it also reads");
  }
  return std::move(*request);
}

}  // namespace tenon::core
