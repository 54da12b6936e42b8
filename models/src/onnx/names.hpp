// The values of a graph between its stages.
#pragma once

#include <functional>
#include <unordered_map>

#include "onnx/file.hpp"

namespace tenon::models::onnx {

/// A tensor on the device or on the host, or a sequence.
struct Held {
  static Held of(TenonTensor* owned);
  static Held of(Stored array, std::vector<bool> varying_axes = {});
  static Held of(std::vector<Held> sequence);

  explicit operator bool() const { return tensor != nullptr || array || items; }
  TenonType type() const;
  std::span<const int64_t> shape() const;
  /// Reads the device if it has to.
  const Stored& on_host() const;
  /// Writes the device if it has to.
  const TenonTensor* on_device(const Context& context) const;
  const std::vector<Held>& sequence() const;

  mutable const TenonTensor* tensor = nullptr;
  mutable std::shared_ptr<const Tensor> owner{};  // null for a tensor of the caller's
  mutable std::shared_ptr<const Stored> array{};
  std::shared_ptr<const std::vector<Held>> items{};
  /// What may differ from run to run, and so becomes a symbol: sizes, and a small array's integers.
  std::vector<bool> varying_axes{};
  std::vector<bool> varying_elements{};
  /// It was worked out from sizes, so a later stage takes its numbers and not a tensor.
  bool known = false;
};

/// A name of a graph.
struct Slot {
  std::string name;
  Held held{};
  const Port* port = nullptr;  // of an input of the model
  /// What it is, if it follows from constants alone. Each stage that reads it lowers that anew.
  std::shared_ptr<const Stored> initializer{};
  const Node* constant_node = nullptr;
  /// The last node that reads it. That is past the end for an output.
  size_t last_reader = 0;
  /// Its values decide a shape, an axis or a branch.
  bool is_read = false;

  bool is_constant() const { return initializer || constant_node != nullptr; }
};

class Names {
 public:
  Names(const Subgraph& own, Names* outer);

  /// Also in the graphs around this one.
  Slot& operator[](const std::string& name);

  const Subgraph& graph;

 private:
  Slot* find(const std::string& name);

  Names* outer_;
  std::unordered_map<std::string, Slot> slots_;
};

/// Visits the names that a node reads, with those of its branches.
void for_each_input(const Node& node, const std::function<void(const std::string&)>& visit);

}  // namespace tenon::models::onnx
