// A graph: storages, and nodes that read and write views of them, in the order of the program.
#pragma once

#include "graph/identity.hpp"
#include "graph/view.hpp"

namespace tenon::core {

/// A constant's memory, which `owner` keeps alive.
struct HostData {
  const std::byte* data = nullptr;
  std::shared_ptr<const void> owner;
  std::optional<Identity> identity{};  // without one, its upload is not shared
  bool mapped = false;                 // as in TenonConstant
};

/// The memory of one dense tensor. A quantized one has none of its own until it is packed: its
/// values, scales and tensor scale are other storages.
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
  std::array<StorageId, 3> parts{kNone, kNone, kNone};
  HostData host{};
  double number = 0;
  int32_t slot = kNone;  // of a number that each run gives anew
  size_t device = 0;     // among the context's devices
  uint64_t layout = 0;   // of a packed constant
  uint64_t packed_bytes = 0;
  bool external = false;  // a state in a tensor of the caller's, which stays on the chosen device
  bool streamed = false;  // a constant that stays on the host, and is written before each use
  bool may_grow = false;  // it is folded from constants even if it is larger than they are
};

/// The type and shape of each part that a quantized storage has.
std::array<std::optional<Storage>, 3> parts_of(const Storage& quantized);

/// 32 bits of a number that each run gives anew. They reach kernels as the value of a symbol.
struct Scalar {
  enum class Bits { Real, Low, High };

  int64_t symbol;
  int32_t slot;
  Bits bits;
  TenonType type;
  double number;        // as the graph was built
  bool pinned = false;  // a pass has relied on that

  int64_t encode(double value) const;
};

/// Not an op of the ABI: it copies a whole storage to one on another device.
constexpr TenonOp kTransfer = 0;

/// Experts that do not fit on the device have two routes, of which each plan keeps one.
enum class Route : uint8_t { Both, OnCpu, Streamed };

/// One op of the ABI, over views.
struct Node {
  TenonOp op = kTransfer;
  std::vector<View> inputs{};
  std::vector<View> outputs{};
  std::map<TenonAttributeKey, sdk::Attribute> attributes{};
  sdk::Expression expression{};
  std::string label{};   // the ops of the public API that it computes
  std::string reason{};  // why it stepped down the ladder
  std::string apart{};   // why it was not fused with a node that it reads
  size_t device = 0;
  Route route = Route::Both;
  int32_t block = 0;  // nodes of different blocks are never fused
  std::shared_ptr<const sdk::NativeSource> source{};

  View input(size_t number) const { return number < inputs.size() ? inputs[number] : View{}; }
  sdk::Attribute attribute(TenonAttributeKey key) const {
    return attributes.contains(key) ? attributes.at(key) : sdk::Attribute{};
  }
};

struct Padding;

struct Graph {
  Symbols symbols;
  std::vector<Storage> storages;
  std::vector<Node> nodes;
  std::vector<StorageId> inputs;
  std::vector<StorageId> outputs;
  std::vector<Scalar> scalars;
  TenonPrecision precision = TENON_PRECISION_HALF;  // in the terms of the plugin ABI
  /// A plan takes the route Streamed if an expert has at least so many rows on average.
  double least_streamed_rows = 0;
  /// Set if its device takes no symbol. Its requests then have each symbol's maximum in its place.
  std::shared_ptr<const Padding> padding;

  /// Returns the view of the whole new storage.
  View add(Storage storage);
  /// Gives it the parts that it lacks, of its own kind. It is a constant if they all are.
  View add_quantized(Storage storage);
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
  uint64_t bytes(StorageId storage, sdk::SymbolValues values = {}) const;
  /// The bytes that a view touches at most: what a broadcast repeats counts once.
  double traffic(const View& view) const;
  sdk::QuantizedParts<const std::byte> host_parts(StorageId storage) const;
  /// Visits the storage of each view that is present, and its parts.
  template <class Visit>
  void each_storage(std::span<const View> views, Visit&& visit) const {
    for (const View& view : views) {
      if (view) {
        visit(view.storage);
        for (const StorageId part : storages[view.storage].parts) {
          if (part != kNone) {
            visit(part);
          }
        }
      }
    }
  }

  /// "weights f16[4096, 4096]"
  std::string describe(const View& view) const;
};

}  // namespace tenon::core
