// A model as a list of operations, in the groups that a host would offer as one request.
#pragma once

#include "cases/cases.hpp"

namespace tenon::conformance {

/// A view of a storage, from its first byte.
struct Tensor {
  size_t storage;
  sdk::Value value;

  Tensor viewed(Shape shape) const;
  Tensor viewed(Shape shape, std::vector<sdk::Dim> strides) const;
  bool operator==(const Tensor&) const = default;
};

struct Storage {
  TenonRole role;
  int64_t bytes;
  bool lasts;       // through a whole run, and not only from its first use to its last
  Bytes content{};  // of a constant
};

struct Operation {
  sdk::Node node;  // without its lists of values
  std::vector<std::optional<Tensor>> inputs;
  Tensor output;
};

/// A request, and the storage of each of its operands.
struct Piece {
  sdk::Request request;
  std::vector<size_t> storages;
};

/// How weights are stored: a float type, or a format.
struct WeightType {
  TenonType type = TENON_TYPE_F32;
  TenonFormat format = 0;
};

class Network {
 public:
  using Attributes = std::map<TenonAttributeKey, sdk::Attribute>;
  using Formula = std::function<sdk::Term(const Terms&)>;

  Network(std::vector<sdk::Symbol> symbols, TenonPrecision precision, TenonType activations,
          uint64_t seed);

  /// Random, with about that root mean square.
  Tensor weights(WeightType type, int64_t rows, int64_t columns, double size);
  Tensor constant(TenonType type, Shape shape, const Fill& fill);
  /// An input, a result or a state.
  Tensor lasting(TenonType type, Shape shape, TenonRole role = TENON_ROLE_ACTIVATION);
  Tensor activation(Shape shape);

  /// The operations from here on make up a new group.
  void group() { groups.emplace_back(); }
  Tensor add(TenonOp op, std::vector<std::optional<Tensor>> inputs, Tensor output,
             Attributes attributes = {});
  /// An input of one row stands for each row.
  Tensor map(const std::vector<Tensor>& inputs, const Tensor& output, const Formula& formula);
  Tensor map(const std::vector<Tensor>& inputs, const Formula& formula) {
    return map(inputs, activation(inputs[0].value.shape), formula);
  }
  Tensor gather(const Tensor& table, const Tensor& indices);
  Tensor product(const Tensor& x, const Tensor& matrix);

  /// One request for some operations. What no other operation reads is internal to it.
  Piece piece(std::span<const Operation> operations) const;
  /// The offset of each storage that is no constant, in one arena. Those that do not last share it
  /// by their lifetimes. The last entry is the arena's size.
  std::vector<int64_t> layout() const;

  std::vector<Storage> storages;
  std::vector<std::vector<Operation>> groups;

 private:
  Tensor store(sdk::Value value, bool lasts);

  sdk::Request blank_;
  TenonType activations_;
  Random random_;
};

/// One run of a network.
struct Run {
  std::vector<int64_t> symbols;
  std::vector<std::pair<Tensor, std::vector<double>>> inputs;
};

/// A network with the runs to check it by.
struct Script {
  Network network;
  Tensor result;
  std::vector<Run> runs;
  double tolerance;  // of a result's distance from the reference's, as a share of its length
};

}  // namespace tenon::conformance
