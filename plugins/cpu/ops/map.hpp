// A MAP node, alone or as a stage of a fused operation.
#pragma once

#include "ops/operation.hpp"

namespace tenon::cpu {

/// Elements of a value that pass between stages without going through its view.
struct Passed {
  int32_t value = sdk::kNone;
  void* lanes = nullptr;  // padded to a multiple of kPanel elements
};

class MapStage {
 public:
  MapStage(const Tier& tier, const sdk::Node& node)
      : node_(node), program_(tier, node.expression) {}

  /// Empty for a null node.
  static std::optional<MapStage> of(const Tier& tier, const sdk::Node* node);

  /// Stores each output that is an operand, and copies the one that `kept` names there. `kept` may
  /// share its memory with one of `inputs`.
  void run(const Frame& frame, Range elements, std::span<const Passed> inputs = {},
           Passed kept = {}) const;

 private:
  const sdk::Node& node_;
  Program program_;
};

/// Gives elements of a value: from the MAP that computes it if there is one, or else from memory.
void produce(const Frame& frame, const std::optional<MapStage>& before, int32_t value,
             Range elements, void* target);

/// Takes computed elements of a value to its memory, and through the MAP that reads it.
void consume(const Frame& frame, const std::optional<MapStage>& after, Passed computed,
             Range elements);

}  // namespace tenon::cpu
