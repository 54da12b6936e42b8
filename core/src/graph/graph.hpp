// A graph: storages, and nodes that read and write views of them, in the order of the program.
#pragma once

#include "graph/view.hpp"

namespace tenon::core {

/// A constant's memory, which `owner` keeps alive.
struct HostData {
  sdk::QuantizedParts<const std::byte> parts;
  std::shared_ptr<const void> owner;
};

/// The memory of one dense tensor.
struct Storage {
  enum class Kind {
    Temporary,
    Input,
    Output,
    Constant,
    State,
    Number,  // a literal, which becomes part of an expression
  };

  Kind kind = Kind::Temporary;
  TenonType type = TENON_TYPE_F32;
  Dims shape{};
  std::string name{};
  std::shared_ptr<const sdk::Scheme> scheme{};
  HostData host{};
  double number = 0;
  size_t device = 0;    // among the context's devices
  uint64_t layout = 0;  // of a packed constant
};

/// The sizes of a storage's data, scales and tensor scale, which stand one after another.
struct Extent {
  std::array<uint64_t, 3> bytes{};

  uint64_t start(size_t part) const;
  uint64_t total() const { return bytes[1] + bytes[2] == 0 ? bytes[0] : start(2) + bytes[2]; }
};

/// Not an op of the ABI: it copies a whole storage to one on another device.
constexpr TenonOp kTransfer = 0;

/// One op of the ABI, over views.
struct Node {
  TenonOp op = kTransfer;
  std::vector<View> inputs{};
  std::vector<View> outputs{};
  std::map<TenonAttributeKey, sdk::Attribute> attributes{};
  sdk::Expression expression{};
  std::string label{};   // the ops of the public API that it computes
  std::string reason{};  // why it stepped down the ladder
  size_t device = 0;

  View input(size_t number) const { return number < inputs.size() ? inputs[number] : View{}; }
  sdk::Attribute attribute(TenonAttributeKey key) const {
    return attributes.contains(key) ? attributes.at(key) : sdk::Attribute{};
  }
};

struct Graph {
  Symbols symbols;
  std::vector<Storage> storages;
  std::vector<Node> nodes;
  std::vector<StorageId> inputs;
  std::vector<StorageId> outputs;
  TenonPrecision precision = TENON_PRECISION_MIXED;

  /// Returns the view of the whole new storage.
  View add(Storage storage);
  View temporary(TenonType type, Dims shape) {
    return add({.type = type, .shape = std::move(shape)});
  }
  /// Checks the node against the ABI's rules, and returns its first output.
  View add(Node node);

  const Storage& operator[](const View& view) const { return storages[view.storage]; }
  View whole(StorageId storage);
  /// Whether a view reaches each element of its storage in order.
  bool is_whole(const View& view);
  /// At the given values of the symbols, or else at their largest.
  Extent extent(StorageId storage, sdk::SymbolValues values = {}) const;

  /// "weights f16[4096, 4096]"
  std::string describe(const View& view) const;
};

/// Removes the nodes that no output and no state depends on.
void remove_dead_nodes(Graph& graph);

}  // namespace tenon::core
